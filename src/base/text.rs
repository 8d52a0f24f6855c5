//! Reads a text file as editors save it: UTF-8, UTF-16 or Latin-1, with any line ends.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::base::error::InputError;

/// The limit for a file that a person writes.
pub const MAX_BYTES: u64 = 8 << 20;

pub fn read(path: &Path, limit_bytes: u64) -> Result<String, InputError> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limit_bytes + 1).read_to_end(&mut bytes));
    let text = match read {
        Err(e) => Err(InputError::new(format!("cannot read it: {e}"))),
        Ok(len) if len as u64 > limit_bytes => {
            Err(InputError::new(format!("it is over the limit of {} MiB", limit_bytes >> 20)))
        }
        Ok(_) => decode(&bytes),
    };
    text.map_err(|e| e.in_file(path))
}

pub fn decode(bytes: &[u8]) -> Result<String, InputError> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.chunks(2).map(|pair| unit([pair[0], pair.get(1).copied().unwrap_or(0xd8)])).collect();
        String::from_utf16(&units).map_err(|_| InputError::new("it is broken UTF-16").cure("Save it as UTF-8."))
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(u16::from_be_bytes)?,
        _ => str::from_utf8(bytes).map_or_else(|_| bytes.iter().copied().map(char::from).collect(), str::to_owned),
    };
    // Ctrl-Z is how DOS tools end a file.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}').replace("\r\n", "\n").replace('\r', "\n");
    match text.find('\0') {
        Some(at) => {
            Err(InputError::new("it is not text: it holds a NUL byte").at(text[..at].matches('\n').count() + 1))
        }
        None => Ok(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_reads_alike() {
        let wide =
            |bytes: fn(u16) -> [u8; 2]| "\u{feff}a: é\r\nb: 2\r\n".encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for bytes in [
            wide(u16::to_le_bytes),
            wide(u16::to_be_bytes),
            "\u{feff}a: é\rb: 2\r".into(),
            b"a: \xe9\nb: 2\n\x1a".into(),
        ] {
            assert_eq!(decode(&bytes).unwrap(), "a: é\nb: 2\n");
        }
        assert_eq!(decode(b"ab\n\0").unwrap_err().line, Some(2));
    }
}
