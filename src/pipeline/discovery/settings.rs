//! Which topics discovery looks at.

/// What the profile and the flags ask of discovery.
#[derive(Clone, Debug, Default)]
pub struct DiscoverySettings {
    /// The group that `--group` names.
    pub group: Option<String>,
}
