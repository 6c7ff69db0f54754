//! The steps of a history, and the strategy that generates them.

use std::path::Path;

use proptest::prelude::*;

pub const SOURCE_COUNT: usize = 5;

/// A change to a source file. Each `u8` is a position in the file, in 256ths of its length.
#[derive(Clone, Debug)]
pub enum Change {
    Append,
    /// Writes the first part of a line, which the next append completes.
    AppendPart(u8),
    EditLine(u8),
    /// Changes one letter and appends, so that a comparison of the first and last bytes sees only growth.
    EditAndAppend(u8),
    Truncate(u8),
    DropHead(u8),
    ReplaceWithStub,
    Move,
    Delete,
    /// Sets an mtime that is old enough for compression.
    Backdate,
}

/// One of the archive's own files or directories.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Component {
    Mirror,
    Versions,
    Manifest,
    Index,
}

/// Damage to an archive file. Each `u8` is a position in the file or in the list of backups, in 256ths.
#[derive(Clone, Copy, Debug)]
pub enum Damage {
    FillWithNul(u8),
    Truncate(u8),
    Delete,
    RollBack(u8),
}

#[derive(Clone, Debug)]
pub enum Step {
    /// Changes the source at this index.
    Change(usize, Change),
    /// The `u8` selects one of the component's files.
    Damage(Component, u8, Damage),
    /// Mirrors and expires the grace period, so that each copy is either plain or compressed.
    ExpireGracePeriod,
    /// Forgets the second conversation.
    Forget,
    /// Lists the state directory, shuffled by this seed. Each later step copies some of the files.
    StartBackup(u8),
    /// Copies an earlier state directory, without its index, over the archive.
    RestoreOlderBackup(u8),
    /// Ingests the archive into another one.
    Import,
}

/// What xa-archive does after a step.
#[derive(Clone, Debug)]
pub enum FollowUp {
    Nothing,
    Refresh,
    /// Runs the `Stop` hook of the first or the second conversation.
    Turn(usize),
    Mirror,
    Repair,
    KillAfterMillis(u64),
}

pub fn generate_steps() -> impl Strategy<Value = Vec<(Step, FollowUp)>> {
    let change = prop_oneof![
        3 => Just(Change::Append),
        1 => any::<u8>().prop_map(Change::AppendPart),
        2 => any::<u8>().prop_map(Change::EditLine),
        2 => any::<u8>().prop_map(Change::EditAndAppend),
        1 => any::<u8>().prop_map(Change::Truncate),
        1 => any::<u8>().prop_map(Change::DropHead),
        1 => Just(Change::ReplaceWithStub),
        1 => Just(Change::Move),
        1 => Just(Change::Delete),
        3 => Just(Change::Backdate),
    ];
    let damage = prop_oneof![
        1 => any::<u8>().prop_map(Damage::FillWithNul),
        1 => any::<u8>().prop_map(Damage::Truncate),
        1 => Just(Damage::Delete),
        2 => any::<u8>().prop_map(Damage::RollBack),
    ];
    let follow_up = prop_oneof![
        3 => Just(FollowUp::Nothing),
        4 => Just(FollowUp::Refresh),
        4 => (0..2_usize).prop_map(FollowUp::Turn),
        3 => Just(FollowUp::Mirror),
        1 => Just(FollowUp::Repair),
        2 => (0..60_u64).prop_map(FollowUp::KillAfterMillis),
    ];
    // Most histories damage either the content or the manifest, since few guarantees remain if both are damaged.
    let components = prop_oneof![
        3 => Just(&[Component::Index][..]),
        3 => Just(&[Component::Manifest, Component::Manifest, Component::Index][..]),
        3 => Just(&[Component::Mirror, Component::Mirror, Component::Versions, Component::Index][..]),
        1 => Just(&[Component::Mirror, Component::Versions, Component::Manifest, Component::Index][..]),
    ];
    components.prop_flat_map(move |components| {
        let step = prop_oneof![
            24 => (0..SOURCE_COUNT, change.clone()).prop_map(|(source_index, change)| Step::Change(source_index, change)),
            6 => (prop::sample::select(components), any::<u8>(), damage.clone())
                .prop_map(|(component, file, damage)| Step::Damage(component, file, damage)),
            4 => Just(Step::ExpireGracePeriod),
            1 => Just(Step::Forget),
            2 => any::<u8>().prop_map(Step::StartBackup),
            2 => any::<u8>().prop_map(Step::RestoreOlderBackup),
            2 => Just(Step::Import),
        ];
        prop::collection::vec((step, follow_up.clone()), 10..20)
    })
}

/// Converts `position`, in 256ths, to an index below `len`.
pub fn scale_position(len: usize, position: &u8) -> usize {
    len * usize::from(*position) / 256
}

impl Component {
    pub fn contains_path(self, path: &Path) -> bool {
        let name = match self {
            Self::Mirror => "mirror/",
            Self::Versions => "versions/",
            Self::Manifest => "manifest.jsonl",
            Self::Index => "index.db",
        };
        path.to_str().unwrap().starts_with(name)
    }
}
