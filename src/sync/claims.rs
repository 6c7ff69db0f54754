//! Gives each host name to one writer, with no lock.
//!
//! A writer adds its claim and then lists the claims. Of two that do so at once, at least one sees the other and
//! withdraws. The claim with the highest epoch applies.

use std::collections::BTreeSet;

use super::error::{Result, SyncError};
use super::store::Store;

const CLAIMS_PREFIX: &str = "claims";

/// Ensures that `writer_id` holds the name `host`, and adds its claim to `confirmed_claims`. With `reclaims`,
/// takes the name from its holder.
pub fn claim_host_name(
    store: &Store,
    host: &str,
    writer_id: &str,
    reclaims: bool,
    confirmed_claims: &mut BTreeSet<String>,
) -> Result<()> {
    // Names that differ only in case would share a directory on macOS.
    let prefix = format!("{CLAIMS_PREFIX}/{}", host.to_lowercase());
    let get_location = |epoch: u64| format!("{prefix}/{epoch}-{writer_id}");
    let (mut own_epoch, mut holders) = list_holders(store, &prefix)?;
    let is_holder = holders.iter().any(|holder| holder == writer_id);
    if is_holder && confirmed_claims.contains(&get_location(own_epoch)) {
        return Ok(());
    }
    if holders.is_empty() || reclaims && holders != [writer_id] {
        own_epoch = own_epoch.saturating_add(1);
        store.put(&get_location(own_epoch), format!("{host}\n"))?;
        holders = list_holders(store, &prefix)?.1;
    } else if !is_holder {
        return Err(SyncError::HostNameTaken(host.into()));
    }
    if holders != [writer_id] {
        store.delete(&get_location(own_epoch))?;
        return Err(SyncError::HostNameTaken(host.into()));
    }
    confirmed_claims.insert(get_location(own_epoch));
    Ok(())
}

/// Lists the claimed host names, in lowercase.
pub fn list_claimed_hosts(store: &Store) -> Result<BTreeSet<String>> {
    let claims = store.list(CLAIMS_PREFIX)?;
    Ok(claims.iter().filter_map(|claim| Some(claim.location.split('/').nth(1)?.into())).collect())
}

/// Returns the highest epoch below `prefix`, and the writers that have claimed it.
fn list_holders(store: &Store, prefix: &str) -> Result<(u64, Vec<String>)> {
    let parse = |location: &str| {
        let (epoch, writer) = location.rsplit_once('/')?.1.split_once('-')?;
        Some((epoch.parse().ok()?, writer.to_owned()))
    };
    let claims: Vec<(u64, String)> =
        store.list(prefix)?.iter().filter_map(|claim| parse(&claim.location)).collect();
    let highest = claims.iter().map(|(epoch, _)| *epoch).max().unwrap_or(0);
    Ok((
        highest,
        claims.into_iter().filter(|(epoch, _)| *epoch == highest).map(|(_, writer)| writer).collect(),
    ))
}
