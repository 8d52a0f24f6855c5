//! The one reader of files that users name. [`read`] gives text, and [`read_bytes`] bytes.
//!
//! Each call states a limit on size, so that no file can fill the memory or hang the program.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

use crate::base::error::InputError;

/// The limit for a file that a person writes.
pub const MAX_BYTES: u64 = 8 << 20;

/// A pipe or a device has no size to ask for, so it gets these limits too.
const MAX_STREAM_BYTES: u64 = 64 << 20;
const MAX_STREAM_TIME: Duration = Duration::from_secs(10);

/// The text of a UTF-8 file, as [`decode`] gives it.
pub fn read(path: &Path, limit_bytes: u64) -> Result<String, InputError> {
    decode(&read_bytes(path, limit_bytes)?).map_err(|e| e.in_file(path))
}

pub fn read_bytes(path: &Path, limit_bytes: u64) -> Result<Vec<u8>, InputError> {
    read_within(path, limit_bytes, MAX_STREAM_TIME).map_err(|e| e.in_file(path))
}

fn read_within(path: &Path, limit_bytes: u64, limit_time: Duration) -> Result<Vec<u8>, InputError> {
    let unreadable = |e: io::Error| InputError::new(format!("cannot read it: {e}"));
    // Without NONBLOCK, opening a FIFO waits for a writer.
    let opened = rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
    let file = File::from(opened.map_err(|e| unreadable(e.into()))?);
    let metadata = file.metadata().map_err(unreadable)?;
    let limit_bytes = if metadata.is_file() { limit_bytes } else { limit_bytes.min(MAX_STREAM_BYTES) };

    let (mut bytes, mut rest, began) = (Vec::new(), (&file).take(limit_bytes + 1), Instant::now());
    while metadata.len() <= limit_bytes {
        let left = Timespec::try_from(limit_time.saturating_sub(began.elapsed())).expect("the limit is seconds");
        if poll(&mut [PollFd::new(&file, PollFlags::IN)], Some(&left)) == Ok(0) {
            return Err(InputError::new(format!("it has not ended after {} s", limit_time.as_secs()))
                .cure("Save what it gives to a file, and name that."));
        }
        match rest.read_to_end(&mut bytes) {
            Ok(_) if bytes.len() as u64 > limit_bytes => break,
            Ok(_) => return Ok(bytes),
            Err(e) if e.kind() == io::ErrorKind::WouldBlock => {}
            Err(e) => return Err(unreadable(e)),
        }
    }
    Err(InputError::new(format!("it is over the limit of {} MiB", limit_bytes >> 20)))
}

/// UTF-8, without a byte order mark, and with `\n` for each line end.
pub fn decode(bytes: &[u8]) -> Result<String, InputError> {
    let refuse = |offset: usize| {
        InputError::new(format!("it is not UTF-8 text: it holds the byte 0x{:02x}", bytes[offset]))
            .at(bytes[..offset].split(|byte| *byte == b'\n').count())
            .cure("Save it as UTF-8, or convert it, as in `iconv -f UTF-16 -t UTF-8` or `iconv -f LATIN1 -t UTF-8`.")
    };
    let text = str::from_utf8(bytes).map_err(|e| refuse(e.valid_up_to()))?;
    // The YAML parser takes a NUL for the end of the file, and would drop the rest unseen.
    if let Some(offset) = text.find('\0') {
        return Err(refuse(offset));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_byte_order_mark_and_line_ends_change_nothing() {
        for text in ["\u{feff}a: é\r\nb: 2\r\n", "a: é\rb: 2\r"] {
            assert_eq!(decode(text.as_bytes()).unwrap(), "a: é\nb: 2\n");
        }
    }

    #[test]
    fn another_encoding_is_refused_with_its_line_and_the_cure() {
        for (bytes, byte, line) in [(&b"a\nb: \xe9"[..], "0xe9", 2), (b"\xff\xfea\0", "0xff", 1), (b"a\0", "0x00", 1)] {
            let error = decode(bytes).unwrap_err();
            assert_eq!(error.line, Some(line));
            assert!([byte, "Save it as UTF-8"].iter().all(|part| error.to_string().contains(part)), "{error}");
        }
    }

    #[test]
    fn the_limit_on_size_is_exact_and_holds_for_a_device() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (len, is_read) in [(1 << 20, true), ((1 << 20) + 1, false), (1 << 40, false)] {
            file.as_file().set_len(len).unwrap();
            assert_eq!(read_bytes(file.path(), 1 << 20).is_ok(), is_read, "{len}");
        }
        let endless = read("/dev/zero".as_ref(), 1 << 40).unwrap_err();
        assert_eq!(endless.to_string(), "/dev/zero: it is over the limit of 64 MiB");
    }

    #[test]
    fn a_pipe_is_read_only_if_it_ends() {
        let refusal = |path: &Path| read_within(path, MAX_BYTES, Duration::from_millis(50)).unwrap_err().to_string();
        let (reader, mut writer) = io::pipe().unwrap();
        let path = format!("/dev/fd/{}", reader.as_raw_fd());
        writer.write_all(b"never ends").unwrap();
        assert!(refusal(path.as_ref()).contains("has not ended"));
        writer.write_all(b"ends").unwrap();
        drop(writer);
        assert_eq!(read(path.as_ref(), MAX_BYTES).unwrap(), "ends");

        let dir = tempfile::tempdir().unwrap();
        let unwritten = dir.path().join("fifo");
        rustix::fs::mkfifoat(rustix::fs::CWD, &unwritten, Mode::RWXU).unwrap();
        assert!(refusal(&unwritten).contains("has not ended"));
    }
}
