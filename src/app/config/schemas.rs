//! Where schemas come from: each cluster's registry, and the files that the flags and the profile name.

use toml::Spanned;

use super::Options;
use super::cluster::ClusterConfigs;
use crate::record::RecordPart;
use crate::runtime::TomlFile;
use crate::runtime::prelude::*;
use crate::schema::{RegistrySettings, SchemaFileTable, SchemaSettings};

/// The flags' files come first, so they win.
pub fn resolve(
    tables: &[Spanned<SchemaFileTable>],
    clusters: &ClusterConfigs,
    options: &Options,
    file: &TomlFile,
) -> Result<SchemaSettings> {
    let mut settings = SchemaSettings::default();
    for (name, cluster) in clusters {
        settings.registries.extend(RegistrySettings::of(cluster)?.map(|registry| (name.clone(), registry)));
    }
    for (flags, part) in [(&options.schema, RecordPart::Value), (&options.key_schema, RecordPart::Key)] {
        for flag in flags {
            settings.files.push(SchemaFileTable::from_flag(flag, part).load()?.into());
        }
    }
    for table in tables {
        let fault = |why: String| file.fault(Some(table.span()), &why);
        if let Some(name) = table.get_ref().cluster.as_ref().filter(|name| !clusters.contains_key(*name)) {
            return Err(fault(format!("the profile has no cluster `{name}`")));
        }
        settings.files.push(table.get_ref().load().map_err(|why| fault(format!("{why:#}")))?.into());
    }
    Ok(settings)
}
