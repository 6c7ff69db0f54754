//! Paths as transcripts record them. They may come from another machine, including Windows.

/// Whether `path` is absolute on Unix or Windows.
pub fn is_absolute(path: &str) -> bool {
    matches!(path.as_bytes(), [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..])
}

/// Resolves `path` against `directory` and removes `.` and `..`, without accessing the file system.
pub fn join_lexically(directory: &str, path: &str) -> String {
    let ignores_directory = is_absolute(path) || directory.is_empty();
    let start = if ignores_directory { path } else { directory };
    let is_windows = matches!(start.as_bytes(), [_, b':', b'/' | b'\\', ..]);
    let full_path = if ignores_directory { path.into() } else { format!("{directory}/{path}") };
    let mut components = Vec::new();
    for component in full_path.split(|c| c == '/' || is_windows && c == '\\') {
        match component {
            "" | "." if !components.is_empty() => {}
            ".." if components.len() > 1 => {
                components.pop();
            }
            component => components.push(component),
        }
    }
    components.join(if is_windows { "\\" } else { "/" })
}

#[cfg(test)]
mod tests {
    #[test]
    fn paths_are_joined_lexically() {
        for (directory, path, expected) in [
            ("/a/b", "./c//d", "/a/b/c/d"),
            ("/a/b", "../c", "/a/c"),
            ("/", "c", "/c"),
            ("/a", "/x/../y", "/y"),
            (r"C:\a", r"src/b\c", r"C:\a\src\b\c"),
            ("", "c", "c"),
        ] {
            assert_eq!(super::join_lexically(directory, path), expected);
        }
    }
}
