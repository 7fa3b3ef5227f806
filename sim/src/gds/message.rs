//! What a stand-in library and the server say to each other, as `standin/library.c` has it.

use understudy_model::gds::gpu::{ARGUMENTS_MAX, Function, Request, Returned};

use crate::process::stack::PythonThread;
use crate::process::{Call, Handled, Memory, Verdict};

/// The descriptor by which a `readahead` is told to be a message.
pub const SIGNATURE: i32 = -0x67_6473;

const DONE: i64 = 0;
const AGAIN: i64 = 1;
const HOST_FUNCTION: i64 = 2;
const EARLY: i64 = 3;

const NAME_WORDS: usize = 8;
const REQUEST_WORDS: usize = NAME_WORDS + ARGUMENTS_MAX + 7;

pub struct Message {
    address: u64,
    pub name: String,
    arguments: [u64; ARGUMENTS_MAX],
    per_thread_stream: bool,
    is_after_main: bool,
    release: u32,
    texts: u64,
    /// The value of `CUFILE_ENV_PATH_JSON`, or null.
    pub configuration_path: u64,
    pub python: PythonThread,
}

impl Message {
    pub fn read(call: &Call, address: u64) -> Handled<Self> {
        let words: [u64; REQUEST_WORDS] = call.get(address)?;
        let [
            ..,
            per_thread_stream,
            is_after_main,
            release,
            texts,
            configuration_path,
            state,
            minor,
        ] = words;
        let name = words[..NAME_WORDS]
            .iter()
            .flat_map(|word| word.to_le_bytes());
        Ok(Self {
            address,
            name: Vec::from_iter(name.take_while(|byte| *byte != 0))
                .escape_ascii()
                .to_string(),
            arguments: std::array::from_fn(|index| words[NAME_WORDS + index]),
            per_thread_stream: per_thread_stream != 0,
            is_after_main: is_after_main != 0,
            release: release as u32,
            texts,
            configuration_path,
            python: PythonThread { state, minor },
        })
    }

    pub fn request(&self, function: &'static Function, thread: u32) -> Request {
        Request {
            function,
            arguments: self.arguments,
            thread,
            per_thread_stream: self.per_thread_stream,
            is_after_main: self.is_after_main,
            version: self.release,
            texts: self.texts,
        }
    }

    /// `None` has the call made again.
    pub fn reply(&self, call: &Call, returned: Option<Returned>) -> Handled {
        let Some(returned) = returned else {
            return Ok(Verdict::Return(AGAIN));
        };
        let reply = [
            returned.value as u64,
            returned.errno.unwrap_or(0) as u64,
            returned.host_function.unwrap_or(0),
        ];
        call.put(self.address + 8 * REQUEST_WORDS as u64, reply)?;
        Ok(Verdict::Return(match returned.host_function {
            Some(_) => HOST_FUNCTION,
            None if returned.is_early => EARLY,
            None => DONE,
        }))
    }
}
