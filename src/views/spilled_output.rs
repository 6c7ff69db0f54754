//! Tool output that was too large for its transcript, which has only a preview.

use std::path::Path;

use crate::agents::registry::Agent;
use crate::platform::random_access::RandomAccessReader;

/// A larger output is shown only as its preview.
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

/// The text of the output that `agent` spilled to `path`. `None` if it is unreadable or too large.
pub fn read_spilled_output(agent: Agent, path: &Path) -> Option<String> {
    let file = RandomAccessReader::open(path).ok().filter(|file| file.len <= MAX_OUTPUT_BYTES)?;
    let bytes = file.read_range(0..file.len).ok()?;
    Some(
        agent
            .storage()
            .decode_spilled_output(&path.to_string_lossy(), &String::from_utf8_lossy(&bytes))
            .into(),
    )
}
