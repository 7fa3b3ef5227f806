//! Sequences of calls. Each step makes the same choices, so that shrinking one leaves the rest alone.

use understudy_model::gds::sequence::{BUFFER_LEN, FILE_LEN, Mode, SLOTS, Step, Transfer, Way};

use crate::engine::Choices;

const STEPS: usize = 12;
const MODES: [Mode; 7] = [
    Mode::ReadWrite,
    Mode::ReadOnly,
    Mode::WriteOnly,
    Mode::Append,
    Mode::NonBlocking,
    Mode::NoFollow,
    Mode::Folder,
];

fn any_of<T: Copy>(choices: &mut Choices, options: &[T]) -> T {
    options[choices.any(options.len() as u64) as usize]
}

fn step(choices: &mut Choices) -> Option<Step> {
    let (buffer_len, file_len) = (BUFFER_LEN as i32, FILE_LEN as i32);
    let kind = choices.any(28);
    let [file, buffer] = [(); 2].map(|()| choices.sometimes(SLOTS.into()) as u8);
    let mode = MODES[choices.sometimes(MODES.len() as u64) as usize];
    let len = any_of(
        choices,
        &[4096, 1, 0, 5000, 65536, buffer_len, buffer_len + 1],
    ) as u32;
    let file_offset = any_of(
        choices,
        &[
            0,
            0,
            0,
            4096,
            1,
            file_len - 1,
            file_len,
            file_len + 4096,
            -1,
        ],
    );
    // A real library need not notice a transfer that leaves its allocation.
    let buffer_offset = any_of(choices, &[0, 0, 0, 4096, 1, buffer_len - 4096]);
    let within = len.min((buffer_len - buffer_offset) as u32);
    let way = any_of(
        choices,
        &[
            Way::Now,
            Way::Now,
            Way::Now,
            Way::Stream(None),
            Way::Stream(Some(7)),
            Way::Batch(1),
            Way::Batch(3),
            Way::Vector(1),
            Way::Vector(3),
        ],
    );
    // cuFile 1.20 gives no event for an empty entry, and can crash on an empty piece.
    let within = match way {
        Way::Batch(parts) | Way::Vector(parts) => within.max(parts.into()),
        Way::Now | Way::Stream(_) => within,
    };
    let batch_len = any_of(choices, &[1, 0, 128, 129]);
    let number = choices.any(15) as u8;
    let on_host = choices.any(3) == 2;
    Some(match kind {
        0 => return None,
        1..=5 => Step::RegisterFile { file, mode },
        6..=15 => Step::Transfer(Transfer {
            writes: kind > 11,
            way,
            file,
            buffer,
            len: within,
            file_offset,
            buffer_offset,
            on_host,
        }),
        16 | 17 => Step::RegisterBuffer { buffer, len },
        18 => Step::DeregisterBuffer { buffer },
        19 => Step::DeregisterFile { file },
        20 => Step::SetUpBatch { len: batch_len },
        21 => Step::OpenDriver,
        // A real driver takes seconds to open again.
        22 if number == 0 => Step::CloseDriver,
        22 => return None,
        23 => [Step::Properties, Step::OddLimit][usize::from(file)],
        24 => Step::RegisterManaged,
        25 => Step::DeregisterStream,
        26 => Step::Parameter { number },
        _ => Step::Statistics { level: number % 4 },
    })
}

pub fn draw(choices: &mut Choices) -> Vec<Step> {
    let mut steps = Vec::new();
    if choices.any(8) > 0 {
        steps.push(Step::RegisterFile {
            file: 0,
            mode: Mode::ReadWrite,
        });
    }
    for _ in 0..STEPS {
        let Some(mut step) = step(choices) else {
            continue;
        };
        // cuFile 1.20 crashes on a vectored call while its driver is closed.
        if let Step::Transfer(transfer) = &mut step
            && matches!(transfer.way, Way::Vector(_))
            && steps.contains(&Step::CloseDriver)
        {
            transfer.way = Way::Now;
        }
        steps.push(step);
    }
    steps
}
