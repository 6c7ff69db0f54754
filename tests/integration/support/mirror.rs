//! Inspecting and modifying the archived copies.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::*;

impl Home {
    /// Returns the path of the plain copy of `source`, which is a file in Claude Code's directory.
    pub fn get_mirror_path(&self, source: &Path) -> PathBuf {
        self.state_dir.join("mirror").join(source.strip_prefix(&self.claude_dir).unwrap())
    }

    /// Runs `restore --to` with a temporary directory, and returns the restored files.
    pub fn restore_to_temp_dir(&self, arguments: &[&str]) -> FileTree {
        let directory = tempfile::tempdir().unwrap();
        self.run_ok(&[&["restore", "--to", directory.path().to_str().unwrap()], arguments].concat());
        read_tree(directory.path())
    }

    /// Returns every version of the transcript of conversation `id`, oldest first.
    pub fn read_versions(&self, id: &str) -> Vec<Vec<u8>> {
        let read_version = |number: usize| {
            let arguments = ["show", id, "--raw", "--no-refresh", "--version", &number.to_string()];
            let output = self.build_cli_command(&arguments).output().unwrap();
            let stderr = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success() || stderr.contains("no version"), "{stderr}");
            if output.status.success() { Some(output.stdout) } else { None }
        };
        (1..).map_while(read_version).collect()
    }

    /// Lists the files of the archive that contain `text`, plain or compressed.
    pub fn list_files_containing(&self, text: &str) -> Vec<String> {
        const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
        let contains_text = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
        let contains_compressed_text = |bytes: &[u8]| {
            memchr::memmem::find_iter(bytes, &ZSTD_MAGIC).any(|start| {
                let mut plain = Vec::new();
                // A truncated frame fails after its intact prefix has been decoded.
                let _ = zstd::Decoder::new(&bytes[start..]).unwrap().read_to_end(&mut plain);
                contains_text(&plain)
            })
        };
        let files = read_tree(&self.state_dir)
            .into_iter()
            .filter(|(_, bytes)| contains_text(bytes) || contains_compressed_text(bytes));
        files.map(|(path, _)| path.display().to_string()).collect()
    }

    /// Sets the mtime of every file in Claude Code's directory to [`T0`], so that ingest compresses its copy.
    pub fn backdate_sources(&self) -> &Self {
        for path in read_tree(&self.claude_dir).keys() {
            set_mtime(&self.claude_dir.join(path), T0);
        }
        self
    }

    /// Backdates every compressed copy by two days. The next ingest then deletes the redundant form of each
    /// copy that is both plain and compressed.
    pub fn expire_grace_period(&self) -> &Self {
        let mirror = self.state_dir.join("mirror");
        for path in read_tree(&mirror).keys().filter(|path| is_compressed_path(path)) {
            set_mtime(&mirror.join(path), xa_archive::now() - 2.0 * DAY);
        }
        self
    }

    /// Reads and decompresses the mirror without xa-archive. The keys are source paths.
    pub fn read_mirror(&self) -> FileTree {
        let (compressed, mut copies): (FileTree, FileTree) = read_tree(&self.state_dir.join("mirror"))
            .into_iter()
            .partition(|(path, _)| is_compressed_path(path));
        for (path, bytes) in compressed {
            copies.entry(path.with_extension("")).or_insert_with(|| zstd::decode_all(&bytes[..]).unwrap());
        }
        copies
    }

    /// Counts the plain files and the compressed files in the mirror.
    pub fn count_plain_and_compressed(&self) -> (usize, usize) {
        let files = read_tree(&self.state_dir.join("mirror"));
        let compressed = files.keys().filter(|path| is_compressed_path(path)).count();
        (files.len() - compressed, compressed)
    }

    /// Converts the archive to format 1. The mirror must contain no compressed file.
    pub fn downgrade_to_format_1(&self) {
        let origin = self.state_dir.join("origin.json");
        write_file(&origin, read_file(&origin).replace("\"format\": 2", "\"format\": 1"));
        write_file(&self.state_dir.join("ingest.lock"), "");
        fs::remove_dir_all(self.state_dir.join("recent")).unwrap();
    }

    /// Restores the files that `resume` needs for `selector`, asserts that none failed, and returns the notes.
    pub fn prepare_resume(&self, selector: &str) -> String {
        let report = self.open_archive().prepare_resume(selector, false).unwrap().report;
        assert_eq!(report.failed, []);
        report.notes.join("\n")
    }
}

pub fn is_compressed_path(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "zst")
}

pub fn get_compressed_path(plain: &Path) -> PathBuf {
    plain.with_added_extension("zst")
}
