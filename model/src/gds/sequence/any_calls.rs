//! Any function with any arguments, for property tests and fuzzers.

use super::super::gpu::{ARGUMENTS_MAX, Function, Hardware};
use super::{Mode, Modelled, Process};

/// Makes calls whose arguments are extreme numbers, pointers, or what earlier calls have given out.
/// Returns how many succeeded. The model must answer them all without a panic.
pub fn any_calls(faults: u64, calls: &[(u16, [u8; ARGUMENTS_MAX])]) -> usize {
    let mut process = Modelled::new(
        Hardware {
            memory: 4 << 20,
            devices: 2,
            ..Hardware::default()
        },
        faults,
    );
    let (scratch, descriptor) = (
        process.scratch().0,
        process.open(0, Mode::ReadWrite).unwrap_or(0),
    );
    let numbers = [
        0,
        0,
        1,
        1,
        2,
        4,
        100,
        4096,
        2 << 20,
        3 << 20,
        u32::MAX.into(),
        i64::MAX as u64,
        u64::MAX,
    ];
    let (mut given, mut successes) = (Vec::new(), 0);
    let opening = [
        "cuInit",
        "cudaMalloc",
        "cuFileHandleRegister",
        "cuFileBatchIOSetUp",
        "cudaStreamCreate",
    ];
    let opening = opening.into_iter().zip([
        [0, 0],
        [scratch, 8192],
        [scratch, scratch + 8],
        [scratch, 4],
        [scratch, 0],
    ]);
    let mut call = |process: &mut Modelled, given: &mut Vec<u64>, name: &str, arguments: &[u64]| {
        successes += usize::from(
            process
                .call(name, arguments)
                .is_ok_and(|(result, _)| result == 0),
        );
        let result = u64::from_le_bytes(process.scratch().1.as_chunks().0[0]);
        given.extend(Some(result).filter(|word| *word >= 1 << 40 && !given.contains(word)));
    };
    let put = |process: &mut Modelled, words: &[u64]| {
        process
            .scratch()
            .1
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(words)
            .for_each(|(place, word)| *place = word.to_le_bytes());
    };
    for (name, arguments) in opening {
        put(&mut process, &[0, 1, descriptor as u64]);
        call(&mut process, &mut given, name, &arguments);
    }
    let functions = Vec::from_iter(Function::all());
    for (function, picks) in calls {
        let function = functions[usize::from(*function) % functions.len()];
        let pick = |kind: char, pick: u8| {
            let index = usize::from(pick >> 3);
            match (kind, pick & 7) {
                (_, 0) | ('n' | 'o' | 'i', 2..) => numbers[index % numbers.len()],
                ('_', 2..) | ('p', 2) => scratch + 8 * (index as u64 % 2),
                _ => given
                    .get(index % given.len().max(1))
                    .map_or(0, |word| word.wrapping_add(u64::from(pick == 255))),
            }
        };
        // The scratch holds one entry of a batch, which also serves for sizes and offsets.
        let entry = Vec::from_iter(
            "poonh"
                .chars()
                .zip(picks.iter().rev())
                .map(|(kind, own)| pick(kind, *own)),
        );
        let arguments = Vec::from_iter(
            function
                .parameters
                .chars()
                .zip(picks)
                .map(|(kind, own)| pick(kind, *own)),
        );
        put(
            &mut process,
            &[&[1], &entry[..], &[u64::from(picks[0] & 1)]].concat(),
        );
        call(&mut process, &mut given, function.name, &arguments);
    }
    process.gpu.guards();
    process.gpu.left_over();
    successes
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_calls_make_the_model_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let successes = (0..3000).map(|round| {
            let faults = if round % 2 == 0 {
                0
            } else {
                random.u64(..) & random.u64(..) & !0x1f
            };
            let calls = Vec::from_iter((0..100).map(|_| {
                (
                    random.u16(..),
                    [(); super::ARGUMENTS_MAX].map(|()| random.u8(..)),
                )
            }));
            super::any_calls(faults, &calls)
        });
        assert!(
            successes.sum::<usize>() > 60_000,
            "too few calls get past their argument checks"
        );
    }
}
