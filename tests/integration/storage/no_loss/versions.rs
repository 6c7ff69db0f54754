//! Reads every version of a file back from an archive.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use xa_archive::{ArchiveError, RestoreOptions};

use super::source::SUBAGENT_ID;
use crate::support::*;

/// Returns the versions of the subagent's transcript that `show` prints, and the number of damaged ones.
pub fn show_each_subagent_version(home: &Home, id: &str) -> (Vec<Vec<u8>>, usize) {
    let (mut versions, mut damaged_count) = (Vec::new(), 0);
    for number in 1..64 {
        let arguments = [
            "show",
            id,
            "--raw",
            "--no-refresh",
            "--subagent",
            SUBAGENT_ID,
            "--version",
            &number.to_string(),
        ];
        let output = home.build_cli_command(&arguments).output().unwrap();
        if output.status.success() {
            versions.push(output.stdout);
        } else if String::from_utf8_lossy(&output.stderr).contains("no version") {
            break;
        } else {
            damaged_count += 1;
        }
    }
    (versions, damaged_count)
}

/// Returns the copy of `path` in the host directory `root`, and each version that matches its hash. Decodes
/// them as `docs/format.md` describes.
pub fn decode_each_version(root: &Path, path: &str) -> Vec<Vec<u8>> {
    let copy = root.join("mirror").join(path);
    let decompress = || zstd::decode_all(fs::File::open(copy.with_added_extension("zst"))?);
    let mut contents = vec![fs::read(&copy).or_else(|_| decompress()).unwrap_or_default()];
    for number in (1..64).rev() {
        let Ok(file) = fs::read(root.join(format!("versions/{path}/{number}.version"))) else { continue };
        let successor = contents.last().unwrap();
        let decode = || {
            let (header, compressed) = file.split_at(memchr::memchr(b'\n', &file)? + 1);
            let header: Value = serde_json::from_slice(header).ok()?;
            let own_bytes = zstd::decode_all(compressed).ok()?;
            let mut unread_own_bytes = &own_bytes[..];
            let mut content = successor.get(..header["prefix"].as_u64()? as usize)?.to_vec();
            for run in header["shared"].as_array()? {
                let [start, from, len] =
                    ["at", "from", "len"].map(|field| run[field].as_u64().unwrap() as usize);
                content.extend(unread_own_bytes.split_off(..start - content.len())?);
                content.extend(successor.get(from..from + len)?);
            }
            content.extend(unread_own_bytes);
            if blake3::hash(&content).to_hex()[..] == header["hash"] { Some(content) } else { None }
        };
        contents.push(decode().unwrap_or_default());
    }
    contents
}

/// Returns the restorable versions of transcript `id`, and the number of damaged ones.
pub fn restore_each_version(home: &Home, id: &str) -> (Vec<Vec<u8>>, usize) {
    let mut archive = home.open_archive();
    archive.update_index().unwrap();
    let (mut versions, mut damaged_count) = (Vec::new(), 0);
    for number in 1..64 {
        let directory = tempfile::tempdir().unwrap();
        let options =
            RestoreOptions { version: Some(number), to: Some(directory.path().into()), ..Default::default() };
        let outcome = archive.restore(id, &options);
        if outcome.as_ref().is_err_and(|error: &ArchiveError| error.to_string().contains("no version")) {
            break;
        }
        let is_transcript = |path: &PathBuf| {
            path.starts_with("sessions") || path.starts_with("projects") && path.iter().count() == 3
        };
        let Some((_, restored)) =
            read_tree(directory.path()).into_iter().find(|(path, _)| is_transcript(path))
        else {
            assert!(
                outcome.is_err() || !outcome.unwrap().failed.is_empty(),
                "nothing was restored, and no error was reported"
            );
            damaged_count += 1;
            continue;
        };
        let mut shown = Vec::new();
        archive.for_session(id).unwrap().raw(Some(number)).unwrap().read_to_end(&mut shown).unwrap();
        assert!(restored == shown, "version {number} restores as other bytes");
        versions.push(restored);
    }
    (versions, damaged_count)
}
