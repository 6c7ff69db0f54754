//! Short random ids, for sessions, turns and removals.

/// Returns 12 random hexadecimal digits.
pub fn create_random_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].into()
}
