//! CUDA's last error, and the words for errors.

use super::super::codes::{self, cuda};
use super::TEXTS_LEN;
use super::session::{Outcome, Session};

const TEXT_LEN: u64 = 64;
const _: () = assert!(2 * (codes::CUDA.len() as u64 + 1) * TEXT_LEN <= TEXTS_LEN);

impl Session<'_> {
    pub fn last_error(&mut self, clears: bool) -> Outcome {
        self.returned.value = self.thread().last_error.into();
        if clears {
            self.thread().last_error = 0;
        }
        Ok(())
    }

    /// Each text has a place of its own among the caller's, so it stays valid.
    pub fn error_text(&mut self, wants_meaning: bool) -> Outcome {
        let [code, out] = self.take();
        let is_driver = !self.is_runtime();
        let known = codes::CUDA
            .iter()
            .position(|row| row.0 == code as i32 && !(is_driver && row.2.is_empty()));
        let text = match known.map(|index| codes::CUDA[index]) {
            Some((.., meaning)) if wants_meaning => meaning,
            Some((_, _, of_driver, _)) if is_driver => of_driver,
            Some((_, of_runtime, ..)) => of_runtime,
            None if is_driver => {
                self.store_word(out, 0)?;
                return self.refuse(cuda::INVALID_VALUE, "");
            }
            None => "no such error code",
        };
        let slot = 2 * known.unwrap_or(codes::CUDA.len()) as u64 + u64::from(wants_meaning);
        let address = self.request.texts + slot * TEXT_LEN;
        self.store(address, &[text.as_bytes(), &[0]].concat())?;
        if is_driver {
            return self.store_word(out, address);
        }
        self.returned.value = address as i64;
        Ok(())
    }
}
