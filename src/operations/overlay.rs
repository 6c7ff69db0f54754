//! Labels and hiding. Each is one line in the log, which needs no lock.

use crate::error::Result;
use crate::event_log::event::{EventKind, OwnEvent};
use crate::event_log::session::Source;
use crate::event_log::writer::EventLog;
use crate::index::query::SessionRow;
use crate::storage::host_dir::LOCAL_HOST;

/// Appends an event that sets the `label` or the `hidden` flag of `session`. Uses Python xa's event kinds for
/// the sessions that it lists.
pub fn append_annotation(
    log: &EventLog,
    session: &SessionRow,
    label: Option<&str>,
    hidden: Option<bool>,
) -> Result<()> {
    let id = session.record.id.clone();
    let is_xa_session = session.source == Source::Tmux && session.host == LOCAL_HOST;
    let kind = match (label, hidden) {
        (Some(label), _) if is_xa_session => EventKind::Labeled { id, label: label.into() },
        (_, Some(hidden)) if is_xa_session => EventKind::Hidden { id, hidden },
        _ => {
            let host = (session.host != LOCAL_HOST).then(|| session.host.clone());
            OwnEvent::Annotated { session: id, host, label: label.map(Into::into), hidden }.into()
        }
    };
    log.append(kind).map(drop)
}
