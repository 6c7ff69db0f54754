//! A store with its keys and its listing, and the comparison of that listing with the catalog.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::Catalog;
use super::error::Result;
use super::keys::Keys;
use super::object::{HOSTS_PREFIX, MAX_OBJECT_BYTES, ObjectName};
use super::store::{ListedObject, Store};
use crate::storage::listing::is_file_manager_metadata;
use crate::util::project::get_base_name;

pub struct Remote {
    pub store: Store,
    pub keys: Keys,
    /// The objects that were listed, less those that this run has deleted.
    pub objects: BTreeMap<ObjectName, ListedObject>,
}

impl Remote {
    /// Lists the objects of `host`, or with `None` of all hosts. Returns the locations that name no object.
    pub fn list_objects(&mut self, host: Option<&str>) -> Result<Vec<String>> {
        let prefix = host.map_or(HOSTS_PREFIX.into(), |host| format!("{HOSTS_PREFIX}/{host}"));
        let mut unrecognized = Vec::new();
        for object in self.store.list(&prefix)? {
            if let Some(name) = ObjectName::parse(&object.location) {
                self.objects.insert(name, object);
            } else if !is_file_manager_metadata(get_base_name(&object.location).as_bytes()) {
                unrecognized.push(object.location);
            }
        }
        Ok(unrecognized)
    }

    /// Iterates over the listed objects that are `name` or its replacements.
    pub fn iter_with_same_id(&self, name: &ObjectName) -> impl Iterator<Item = &ObjectName> + use<'_> {
        let first = name.without_hash();
        let names = self.objects.range(first.clone()..).map(|(name, _)| name);
        names.take_while(move |name| name.without_hash() == first)
    }

    /// Removes from `catalog` the objects that the store lacks, of the hosts that `is_listed`. An object that this
    /// archive pushed is kept while it has a replacement that is not `rejected`, so that what another machine removed
    /// is not pushed again. Returns the number of completed uploads that are lost.
    pub fn prune_catalog(
        &self,
        catalog: &mut Catalog,
        is_listed: impl Fn(&str) -> bool,
        rejected: &BTreeSet<ObjectName>,
    ) -> usize {
        let mut absent_names = Vec::new();
        let mut lost_count = 0;
        for record in catalog.iter() {
            if !is_listed(&record.name.host) || self.objects.contains_key(&record.name) {
                continue;
            }
            let is_replaced = self.iter_with_same_id(&record.name).any(|name| !rejected.contains(name));
            // A pulled object's record has the hashes that its replacement takes over when that is pulled.
            let is_awaited = self.iter_with_same_id(&record.name).any(|name| catalog.get(name).is_none());
            if !is_replaced || record.source.is_none() && !is_awaited {
                absent_names.push(record.name.clone());
                // A known replacement that is damaged is counted as such.
                let has_known_replacement =
                    self.iter_with_same_id(&record.name).any(|name| catalog.get(name).is_some());
                lost_count +=
                    usize::from(record.source.is_some() && record.etag.is_some() && !has_known_replacement);
            }
        }
        absent_names.iter().for_each(|name| catalog.remove(name));
        lost_count
    }

    /// Downloads each object of `host` that this archive pushed and whose ETag has changed, and returns those
    /// that no longer match their hash.
    pub fn find_damaged_objects(&self, catalog: &mut Catalog, host: &str) -> Vec<ObjectName> {
        let own_records = catalog.iter_host(host).filter(|record| record.source.is_some());
        let suspects: Vec<(&ObjectName, &ListedObject)> = own_records
            .filter_map(|record| {
                self.objects.get_key_value(&record.name).filter(|(_, listed)| listed.etag != record.etag)
            })
            .collect();
        let results = self.store.map_concurrently(&suspects, |(name, listed)| {
            // Credentials that may only list and write cannot verify, which must not stop the push.
            let bytes = self.store.get(&listed.location, MAX_OBJECT_BYTES as usize).ok()??;
            Some(name.matches_bytes(&bytes))
        });
        let mut damaged = Vec::new();
        for ((name, listed), is_intact) in suspects.into_iter().zip(results) {
            if is_intact == Some(false) {
                damaged.push(name.clone());
            } else if is_intact == Some(true)
                && let Some(record) = catalog.get_mut(name)
            {
                record.etag = listed.etag.clone();
            }
        }
        damaged
    }

    /// Deletes the object `name` from the store and from `catalog`.
    pub fn delete_object(&mut self, catalog: &mut Catalog, name: &ObjectName) -> Result<()> {
        self.store.delete(&name.to_string())?;
        self.objects.remove(name);
        catalog.remove(name);
        Ok(())
    }
}
