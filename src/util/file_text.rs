//! Separates a file's text from its encoding on disk. Agents record text with LF line endings and often
//! without a byte order mark, so the text and the encoding are verified separately.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64;

pub const BOM: char = '\u{feff}';

/// Returns `text` without a leading byte order mark.
pub fn strip_bom(text: &str) -> &str {
    text.trim_prefix(BOM)
}

/// Returns `text` with LF line endings and no byte order mark.
pub fn normalize_text(text: &str) -> Cow<'_, str> {
    let text = strip_bom(text);
    if memchr::memchr(b'\r', text.as_bytes()).is_some() {
        text.replace("\r\n", "\n").into()
    } else {
        text.into()
    }
}

/// Like [`normalize_text`], without a copy of a `text` that is already normalized.
pub fn into_normalized_text(text: String) -> String {
    match normalize_text(&text) {
        Cow::Borrowed(normalized) if normalized.len() == text.len() => text,
        normalized => normalized.into_owned(),
    }
}

/// Decodes `bytes` as UTF-8, or as UTF-16LE after its byte order mark, and normalizes the result with
/// [`normalize_text`]. Invalid sequences become U+FFFD.
pub fn decode_text(bytes: &[u8]) -> String {
    let text = match bytes {
        [0xff, 0xfe, ..] => {
            let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
            String::from_utf16_lossy(&units).into()
        }
        _ => String::from_utf8_lossy(bytes),
    };
    normalize_text(&text).into()
}

/// The hash and line count of a text, for comparing texts without storing them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fingerprint {
    pub hash: i64,
    pub line_count: u32,
}

impl Fingerprint {
    pub fn from_text(text: &str) -> Self {
        let newline_count = memchr::memchr_iter(b'\n', text.as_bytes()).count();
        let has_unterminated_line = !text.is_empty() && !text.ends_with('\n');
        Self {
            hash: xxh3_64(text.as_bytes()) as i64,
            line_count: newline_count as u32 + u32::from(has_unterminated_line),
        }
    }
}

/// How normalized text maps to a file's bytes, as a set of flags. If no flags reproduce the bytes, as with
/// mixed line endings, the value is the hash of the bytes with the sign bit set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileEncoding(pub i64);

impl FileEncoding {
    /// UTF-8 with LF line ends.
    pub const UTF8_LF: Self = Self(0);
    const CRLF: i64 = 1;
    const HAS_BOM: i64 = 2;
    const UTF16: i64 = 4;

    /// Detects the encoding of `bytes`, given the `text` that [`decode_text`] returns for them.
    pub fn detect(bytes: &[u8], text: &str) -> Self {
        if bytes == text.as_bytes() {
            return Self::UTF8_LF;
        }
        let flags = match bytes {
            [0xff, 0xfe, ..] => Self::HAS_BOM | Self::UTF16,
            [0xef, 0xbb, 0xbf, ..] => Self::HAS_BOM,
            _ => 0,
        };
        for candidate in [Self(flags), Self(flags | Self::CRLF)] {
            if candidate.encode(text).is_some_and(|encoded| encoded == bytes) {
                return candidate;
            }
        }
        Self(xxh3_64(bytes) as i64 | i64::MIN)
    }

    pub fn is_known_to_lack_bom(self) -> bool {
        self.is_reproducible() && self.0 & Self::HAS_BOM == 0
    }

    /// Whether [`Self::encode`] can reproduce the file's bytes from its text.
    pub fn is_reproducible(self) -> bool {
        self.0 >= 0
    }

    /// Converts normalized `text` to the file's bytes. Returns `None` if the encoding is not reproducible.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        if !self.is_reproducible() {
            return None;
        }
        let has_flag = |flag| self.0 & flag != 0;
        let mut text = if has_flag(Self::CRLF) { text.replace('\n', "\r\n") } else { text.into() };
        if has_flag(Self::HAS_BOM) {
            text.insert(0, BOM);
        }
        if has_flag(Self::UTF16) {
            Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect())
        } else {
            Some(text.into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_reproducible_encodings_round_trip() {
        let round_trip =
            |bytes: &[u8]| FileEncoding::detect(bytes, &decode_text(bytes)).encode(&decode_text(bytes));
        for bytes in [&b""[..], b"a\nb", b"a\r\nb\r\n", b"a\rb", b"\xef\xbb\xbfa\r\n", b"\xff\xfea\0\r\0\n\0"]
        {
            assert_eq!(round_trip(bytes).as_deref(), Some(bytes));
        }
        for bytes in [&b"a\r\nb\n"[..], b"caf\xe9\n", b"\xff\xfea"] {
            assert_eq!(round_trip(bytes), None);
        }
    }
}
