//! Text, time and lenient JSON. Nothing here reads a file, a clock or a process.

pub mod command;
pub mod file_text;
pub mod foreign_path;
pub mod json;
pub mod jsonl_recovery;
pub mod project;
pub mod random_id;
pub mod relative_path;
pub mod shell;
pub mod text;
pub mod time;

/// Defines an enum whose variants are snake_case strings in the log, in the index and on the command line.
macro_rules! vocabulary {
    ($(#[$meta:meta])* $name:ident { $($body:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($body)* }

        impl $name {
            /// Returns the variant's stored name.
            pub fn as_str(self) -> &'static str {
                self.into()
            }
        }
    };
}
pub(crate) use vocabulary;
