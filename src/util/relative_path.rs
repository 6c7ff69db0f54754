//! Relative paths in the manifest's text encoding.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use percent_encoding::{percent_decode_str, percent_encode_byte};
use serde::{Deserialize, Serialize};

/// A relative path as text. `%` and bytes that are not UTF-8 are written as `%XX`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RelPath(pub(crate) String);

impl RelPath {
    /// Returns this path with `name` appended. The empty path is the root.
    pub(crate) fn join_name(&self, name: &OsStr) -> Self {
        let mut text = String::with_capacity(self.0.len() + name.len() + 1);
        if !self.0.is_empty() {
            text.extend([&self.0, "/"]);
        }
        for chunk in name.as_bytes().utf8_chunks() {
            text.push_str(&chunk.valid().replace('%', "%25"));
            text.extend(chunk.invalid().iter().copied().map(percent_encode_byte));
        }
        Self(text)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Decodes this path and joins it to `root`. Drops components such as `..` that could escape `root`.
    pub fn resolve_under(&self, root: &Path) -> PathBuf {
        let bytes = Cow::from(percent_decode_str(&self.0));
        let components = Path::new(OsStr::from_bytes(&bytes)).components();
        let mut path = PathBuf::with_capacity(root.as_os_str().len() + 1 + bytes.len());
        path.push(root);
        path.extend(components.filter(|component| matches!(component, Component::Normal(_))));
        path
    }
}

impl From<&str> for RelPath {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// Whether `id` can be used as a single file name that cannot escape its directory.
pub fn is_safe_file_name(id: &str) -> bool {
    (1..=200).contains(&id.len())
        && !id.bytes().all(|byte| byte == b'.')
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}
