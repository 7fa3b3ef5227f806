//! Reads `cufile.json`, which is JSON with comments.

use std::path::Path;

use serde::Deserialize;
use serde_json_lenient::{Deserializer, Map, Value};
use understudy_model::gds::gpu::host::{Configuration, Setting};

const LEN_MAX: u64 = 1 << 20;

/// As with cuFile, a file that is not there means the defaults.
pub fn read(path: &Path) -> Result<Configuration, String> {
    let mut configuration = Configuration::new();
    let Ok(file) = path.metadata() else {
        return Ok(configuration);
    };
    if !file.is_file() || file.len() > LEN_MAX {
        return Err("it is no regular file of up to 1 MiB".into());
    }
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    if text.starts_with('\u{feff}') {
        return Err("it begins with a byte order mark, which cuFile refuses".into());
    }
    let sections = parse(&text).map_err(|error| error.to_string())?;
    for (key, value) in sections {
        flatten(key, value, &mut configuration);
    }
    Ok(configuration)
}

fn parse(text: &str) -> serde_json_lenient::Result<Map<String, Value>> {
    let mut json = Deserializer::from_str(text);
    json.set_ignore_trailing_commas(false);
    let sections = Map::deserialize(&mut json)?;
    json.end()?;
    Ok(sections)
}

fn flatten(key: String, value: Value, into: &mut Configuration) {
    let setting = match value {
        Value::Object(members) => {
            for (name, member) in members {
                flatten(format!("{key}.{name}"), member, into);
            }
            return;
        }
        Value::Bool(flag) => Setting::Flag(flag),
        Value::String(text) => Setting::Text(text),
        Value::Array(items) => Setting::Numbers(items.iter().filter_map(Value::as_u64).collect()),
        other => other
            .as_u64()
            .map_or_else(|| Setting::Text(other.to_string()), Setting::Number),
    };
    into.insert(key, setting);
}
