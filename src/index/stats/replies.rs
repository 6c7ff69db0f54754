//! Reads the replies of one session, for the breakdown of its cost.

use crate::error::Result;
use crate::index::Index;
use crate::index::usage::{ReplyOrigin, read_tokens_and_billing};
use crate::model::usage::{Billing, TOTALS_SUFFIX};

/// The usage of one API reply.
pub struct BilledReply {
    pub ts: Option<f64>,
    pub model: Option<String>,
    /// The id of the subagent that made it. Empty if only its parent's progress reports have the reply.
    pub subagent_id: Option<String>,
    /// Input, output, cache creation, cache read.
    pub tokens: [i64; 4],
    pub billing: Billing,
    /// Whether it is a sum over several requests.
    pub is_total: bool,
}

impl Index {
    /// Lists the replies that count for `conversation_id`, on any host, oldest first.
    pub fn list_billed_replies(&self, conversation_id: &str) -> Result<Vec<BilledReply>> {
        let select = "SELECT ts, r.model, iif(origin = ?2, '', (SELECT agent_id FROM files WHERE file_key = r.file_key)),
              input_tokens, output_tokens, cache_creation_input_tokens, cache_read_input_tokens,
              cached_for_an_hour, service_tier, is_us_only, instr(message_id, ?3) > 0
            FROM all_conversations c CROSS JOIN replies r USING (conversation_key) WHERE c.id = ?1
            ORDER BY ts, reply_key";
        self.query_rows(select, (conversation_id, ReplyOrigin::Relayed as i64, TOTALS_SUFFIX), |row| {
            let (tokens, billing) = read_tokens_and_billing(row, 3)?;
            Ok(BilledReply {
                ts: row.get(0)?,
                model: row.get(1)?,
                subagent_id: row.get(2)?,
                tokens,
                billing,
                is_total: row.get(10)?,
            })
        })
    }
}
