//! Reading the files that users give, and writing those that they keep.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Context, Error, Result};

/// The most bytes in a saved case or a file of vectors.
pub const JSON_LEN_MAX: u64 = 64 << 20;

/// The version of vector files, saved cases and results.
pub const FORMAT: u64 = 1;

/// Reads to the end, unless there are more than `limit` bytes.
pub fn read_limited(reader: impl Read, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader
        .take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(Error::caused_by)?;
    match bytes.len() as u64 {
        0 => Err(Error::new("the file is empty")),
        len if len > limit => Err(over_the_limit(limit)),
        _ => Ok(bytes),
    }
}

fn over_the_limit(limit: u64) -> Error {
    Error::new(format!("the file is over the limit of {} MiB", limit >> 20))
}

/// Reads a library, of at most 1 GiB.
pub fn read_binary(path: &Path) -> Result<Vec<u8>> {
    const LEN_MAX: u64 = 1 << 30;
    match fs::metadata(path).in_file(path)? {
        metadata if !metadata.is_file() => Err("this is not a regular file").in_file(path),
        metadata if metadata.len() > LEN_MAX => {
            Err("the file is over the limit of 1 GiB").in_file(path)
        }
        _ => read_limited(File::open(path).in_file(path)?, LEN_MAX).in_file(path),
    }
}

/// Reads a JSON file of the current [`FORMAT`]. `kind` says what it should be.
pub fn read_json<T: DeserializeOwned>(path: &Path, kind: &str, len_max: u64) -> Result<T> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with a `format`")]
    struct Versioned {
        format: u64,
    }

    let file = File::open(path).in_file(path)?;
    if file.metadata().in_file(path)?.len() > len_max {
        return Err(over_the_limit(len_max)).in_file(path);
    }
    let bytes = read_limited(file, len_max).in_file(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let invalid = format!("{} is not {kind}", path.display());
    let Versioned { format } = parse(&text).context(&invalid)?;
    if format != FORMAT {
        return Err(format!(
            "it has format {format}, and this release reads format {FORMAT}"
        ))
        .in_file(path);
    }
    parse(&text).context(&invalid)
}

/// An error names the field that it is in.
fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Box<dyn std::error::Error + Send + Sync>> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = serde_path_to_error::deserialize(&mut reader)?;
    Ok(reader.end().map(|()| value)?)
}

/// A file, or the JSON files under a folder in order.
pub fn json_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries: Vec<_> = walkdir::WalkDir::new(path)
        .sort_by_file_name()
        .into_iter()
        .collect::<Result<_, _>>()
        .in_file(path)?;
    Ok(entries
        .into_iter()
        .map(walkdir::DirEntry::into_path)
        .filter(|file| file.extension().is_some_and(|ending| ending == "json"))
        .collect())
}

/// Replaces a file in one step, making its folder if need be.
pub fn write_atomically(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        // Renaming over a device or a pipe would replace it, and over a link would break it.
        if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            return fs::write(path, contents);
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        file.write_all(contents)?;
        file.persist(&path).map(drop).map_err(|error| error.error)
    };
    write().context(format_args!("cannot write {}", path.display()))
}

/// Says now, and without making anything, if files could not be written into a folder later.
pub fn check_folder_writable(folder: &Path) -> Result<()> {
    let check = || {
        let whole = std::path::absolute(Path::new(".").join(folder))?;
        // With the dot, a file that stands where a folder should be is an error too.
        let nearest = whole
            .ancestors()
            .find(|path| path.try_exists().unwrap_or(true))
            .unwrap_or(&whole)
            .join(".");
        std::io::Result::Ok(rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK)?)
    };
    check().context(format_args!("cannot write into {}", folder.display()))
}

/// The same for [`write_atomically`].
pub fn check_file_writable(file: &Path) -> Result<()> {
    let is_spelt_as_folder = file
        .file_name()
        .is_none_or(|name| !file.as_os_str().as_bytes().ends_with(name.as_bytes()));
    if is_spelt_as_folder || file.is_dir() {
        return Err("this names a folder, and not a file").in_file(file);
    } else if file.exists() && !file.is_file() {
        return Ok(());
    }
    check_folder_writable(
        file.canonicalize()
            .as_deref()
            .unwrap_or(file)
            .parent()
            .unwrap_or(file),
    )?;
    file.try_exists()
        .map(drop)
        .context(format_args!("cannot write {}", file.display()))
}

/// A short, stable name for some bytes.
pub fn digest(bytes: &[u8]) -> u64 {
    twox_hash::XxHash64::oneshot(0, bytes)
}

/// A word as a shell would need it, on one line and with nothing in it that a terminal would obey.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref();
    if let Some(text) = word.to_str()
        && !text.chars().any(is_unprintable)
        && let Ok(quoted) = shlex::try_quote(text)
    {
        return quoted.into_owned();
    }
    // Not every `sh` has $'…'.
    let mut format = String::new();
    for byte in word.as_bytes() {
        if byte.is_ascii_alphanumeric()
            || b"/._".contains(byte)
            || (*byte == b'-' && !format.is_empty())
        {
            format.push(char::from(*byte));
        } else {
            format += &format!("\\{byte:03o}");
        }
    }
    format!("\"$(printf '{format}')\"")
}

/// Whether a terminal would obey a character, XML forbids it, or it turns text round.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{fffe}' | '\u{ffff}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A name as it is, if it is short and plain, and otherwise its start and a digest.
pub fn file_name(name: &str) -> String {
    let plain = String::from_iter(
        name.chars()
            .take_while(|own| own.is_ascii_alphanumeric() || "-_".contains(*own))
            .take(40),
    );
    if plain == name && !name.is_empty() {
        plain
    } else {
        format!("{plain}_{:08x}", digest(name.as_bytes()) >> 32)
    }
}
