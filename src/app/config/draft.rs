//! The commented profile that `init` writes. It holds no secret.

use toml::Value;

use super::properties::{BOOTSTRAP, Properties};
use super::{Options, presets};
use crate::http::ExtraHeaders;
use crate::kafka::ClusterConfig;
use crate::pipeline::{FoundName, FoundPipeline};
use crate::runtime::prelude::*;
use crate::schema::is_secret_property;
use crate::vendors::lago::variables;

pub struct Draft {
    pub text: String,
    /// The variables from which the profile takes the secrets that were given in the open.
    pub variables: Vec<String>,
}

pub fn draft(name: &str, cluster: &ClusterConfig, found: &[FoundPipeline], options: &Options) -> Result<Draft> {
    let mut draft = Draft { text: String::new(), variables: Vec::new() };
    draft.line("# Check this profile with `parkwatch doctor`. docs/sample-profile.toml has every key.");
    draft.line(&format!("name = {}", Value::from(name)));
    draft.line("# color = \"red\"             # of the name on screen");
    let read_only_hint = "# read_only = true          # write nothing, run no hook";
    draft.line(if options.read_only { "read_only = true" } else { read_only_hint });
    draft.line("# confirm_by_name = true    # type the name before each write");
    draft.proxy(cluster);
    draft.cluster(cluster, options)?;
    draft.line("\n# Where replays are recorded. Every operator of this cluster must use the same topic.");
    draft.line("[ledger]\ntopic = \"parkwatch.ledger\"");
    let mut taken = BTreeSet::new();
    for pipeline in found {
        let alone = found.iter().filter(|other| other.preset == pipeline.preset).count() == 1;
        draft.pipeline(&table_name(pipeline, alone, &mut taken), pipeline);
    }
    if !found.is_empty() {
        draft.line("\n# With this table, dead-letter topics that are not named above are watched too.");
        draft.line("# [discovery]\n# exclude = [\"test.*\"]");
    } else {
        draft.line("\n# No pipeline was recognised, so they are looked for at each start. Or name yours:");
        draft.line("# [pipelines.orders]\n# preset = \"connect\"    # docs/reference/pipelines.md lists the others");
        draft.line("# dlq_topic = \"orders-dlq\"\n# group = \"connect-orders\"");
    }
    draft.metrics(options);
    draft.metrics_headers(options)?;
    Ok(draft)
}

fn table_name(found: &FoundPipeline, alone: bool, taken: &mut BTreeSet<String>) -> String {
    let label = if alone { "" } else { &found.label };
    let mut words = [found.preset].into_iter().chain(label.split(['.', '_', '-'])).filter(|word| !word.is_empty());
    let mut name = words.join("-");
    while !taken.insert(name.clone()) {
        name += "-2";
    }
    name
}

/// Whatever is not known to be harmless counts as a secret.
fn is_secret(key: &str) -> bool {
    let open = [
        "sasl.mechanism",
        "sasl.oauthbearer.client.id",
        "sasl.oauthbearer.method",
        "sasl.oauthbearer.scope",
        "sasl.username",
        "ssl.endpoint.identification.algorithm",
    ];
    (key.starts_with("sasl.") || key.starts_with("ssl.")) && !key.ends_with(".location") && !open.contains(&key)
}

fn absolute(path: impl AsRef<std::path::Path>) -> Result<Value> {
    Ok(std::path::absolute(path)?.to_string_lossy().as_ref().into())
}

impl Draft {
    fn line(&mut self, line: &str) {
        self.text += line;
        self.text.push('\n');
    }

    fn proxy(&mut self, cluster: &ClusterConfig) {
        match &cluster.proxy {
            Some(proxy) if proxy.has_login() => self.secret("proxy", "PARKWATCH_PROXY".into()),
            Some(proxy) => self.line(&format!("proxy = {}", Value::from(proxy.to_string()))),
            None => {}
        }
    }

    fn secret(&mut self, key: &str, variable: String) {
        self.line(&format!("{key} = {{ env = \"{variable}\" }}"));
        self.variables.push(variable);
    }

    fn cluster(&mut self, cluster: &ClusterConfig, options: &Options) -> Result<()> {
        self.line(&format!("\n[clusters.main]\nbrokers = {}", Value::from(cluster.brokers.as_str())));
        let mut properties = cluster.properties.clone();
        let (java, kcat) = (options.command_config.as_deref(), options.properties_file.as_deref());
        for (key, path) in [("command_config", java), ("properties_file", kcat)] {
            if let Some(path) = path {
                self.line(&format!("{key} = {}", absolute(path)?));
            }
        }
        let filed = Properties::from_files(java, kcat)?.values;
        properties.retain(|key, value| key != BOOTSTRAP && filed.get(key) != Some(value));
        if !properties.is_empty() {
            self.line("\n[clusters.main.properties]");
        }
        for (key, value) in &properties {
            let value = match value.expose() {
                url if key.ends_with(".endpoint.url") && !url.contains(['@', '?']) => Value::from(url).to_string(),
                secret if is_secret(key) || is_secret_property(key, secret) => {
                    format!("{{ env = \"{}\" }}", self.variable_for(key, secret))
                }
                path if key.ends_with(".location") && path != "probe" => absolute(path)?.to_string(),
                value => Value::from(value).to_string(),
            };
            self.line(&format!("\"{key}\" = {value}"));
        }
        Ok(())
    }

    fn variable_for(&mut self, key: &str, secret: &str) -> String {
        if std::env::var(variables::PASSWORD).is_ok_and(|password| password == secret) {
            return variables::PASSWORD.into();
        }
        let variable = format!("KAFKA_{}", key.to_uppercase().replace('.', "_"));
        self.variables.push(variable.clone());
        variable
    }

    fn pipeline(&mut self, name: &str, found: &FoundPipeline) {
        self.line(&format!("\n[pipelines.{name}]\npreset = \"{}\"", found.preset));
        for FoundName { key, value, warning } in &found.names {
            if let Some(warning) = warning {
                self.line(&format!("# Check: {}.", text::clean(warning)));
            }
            match value {
                Some(value) => self.line(&format!("{key} = {}", Value::from(value.as_str()))),
                None => self.line(&format!("# {key} = \"\"")),
            }
        }
        for hint in presets().iter().filter(|preset| preset.name == found.preset).flat_map(|preset| preset.hints) {
            self.line(&format!("# {hint}"));
        }
    }

    /// A URL may hold a login, so one that does is left for the user to add.
    fn metrics(&mut self, options: &Options) {
        let open = options.metrics.iter().filter(|url| !url.contains(['@', '?'])).cloned().collect_vec();
        self.line("\n# The consumer's pods, for the rollout.");
        match open.is_empty() {
            true => self.line("# [metrics]\n# urls = [\"dns+http://cdp-events-headless:6738/_metrics\"]"),
            false => self.line(&format!("[metrics]\nurls = {}", Value::from(open))),
        }
    }

    fn metrics_headers(&mut self, options: &Options) -> Result<()> {
        let mut headers = ExtraHeaders::default();
        options.metrics_header.iter().try_for_each(|pair| headers.set_pair(pair)).map_err(anyhow::Error::msg)?;
        if !options.metrics_header.is_empty() {
            self.line("\n[metrics.headers]");
        }
        for name in headers.names() {
            let variable = name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            self.secret(&format!("\"{name}\""), format!("METRICS_{variable}"));
        }
        Ok(())
    }
}
