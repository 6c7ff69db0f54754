//! Links the chunks of each file, and decides which bytes make up each of its states. Does no I/O.

use std::collections::{BTreeMap, HashMap};

use super::catalog::ObjectRecord;
use super::object::{Chunk, ObjectName};
use crate::util::relative_path::RelPath;

/// An object, and the index of a chunk in it.
pub type ChunkLocation = (ObjectName, usize);

pub struct Node {
    pub chunk: Chunk,
    /// There are several while an object and its replacement both exist.
    pub locations: Vec<ChunkLocation>,
    pub file_hash: Option<String>,
    pub generation: u32,
    /// Whether this archive pushed it.
    pub is_own: bool,
    /// Whether every chunk that it depends on is known.
    pub is_connected: bool,
    parent_index: Option<usize>,
    /// Whether a later chunk appends to it and keeps all its bytes.
    is_extended: bool,
}

/// The chunks of one file, oldest first.
#[derive(Default)]
pub struct FileHistory {
    pub nodes: Vec<Node>,
}

/// Groups the chunks in `records`, which are one host's and in order, by file.
pub fn build_histories<'a>(
    records: impl Iterator<Item = &'a ObjectRecord>,
) -> BTreeMap<RelPath, FileHistory> {
    let mut histories: BTreeMap<RelPath, FileHistory> = BTreeMap::new();
    let mut node_indexes: HashMap<(&RelPath, &str), usize> = HashMap::new();
    for record in records {
        for (chunk_index, chunk_record) in record.chunks.iter().enumerate() {
            let chunk = &chunk_record.chunk;
            let nodes = &mut histories.entry(chunk.path.clone()).or_default().nodes;
            let location = (record.name.clone(), chunk_index);
            if let Some(&index) = node_indexes.get(&(&chunk.path, chunk.id.as_str()))
                && let node = &mut nodes[index]
                && (node.chunk.offset, node.chunk.len) == (chunk.offset, chunk.len)
            {
                node.locations.push(location);
                if node.file_hash.is_none() {
                    node.file_hash = chunk_record.file_hash.clone();
                    node.generation = chunk_record.generation;
                }
                continue;
            }
            let parent_index =
                chunk.parent.as_deref().and_then(|id| node_indexes.get(&(&chunk.path, id)).copied());
            let parent_index = parent_index.filter(|&index| {
                nodes[index].is_connected && (1..=nodes[index].chunk.end()).contains(&chunk.offset)
            });
            if let Some(index) = parent_index {
                nodes[index].is_extended |= nodes[index].chunk.end() == chunk.offset;
            }
            node_indexes.entry((&chunk.path, &chunk.id)).or_insert(nodes.len());
            nodes.push(Node {
                chunk: chunk.clone(),
                locations: vec![location],
                file_hash: chunk_record.file_hash.clone(),
                generation: chunk_record.generation,
                is_own: record.source.is_some(),
                is_connected: chunk.offset == 0 || parent_index.is_some(),
                parent_index,
                is_extended: false,
            });
        }
    }
    histories
}

impl FileHistory {
    /// Lists the nodes whose results are the file's versions and its last state.
    pub fn list_states(&self) -> Vec<&Node> {
        self.nodes.iter().filter(|node| node.is_connected && !node.is_extended).collect()
    }

    /// Iterates over `node` and its ancestors, each with the length of its result that `node`'s result keeps.
    pub fn iter_ancestors<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = (&'a Node, u64)> {
        std::iter::successors(Some((node, node.chunk.end())), |(child, kept_len)| {
            Some((&self.nodes[child.parent_index?], child.chunk.offset.min(*kept_len)))
        })
    }
}
