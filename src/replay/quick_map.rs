//! For tables with an entry for each record, where the standard hasher would take most of the time.

pub type QuickMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
