//! The records that `tests/rig/serializers.py` writes.

use std::process::Command;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::{Rec, rig, rig_script, unique};

pub struct Written {
    json: Value,
    /// Holds `payment.desc`.
    pub folder: String,
    /// The topic that the envelopes name.
    pub origin: String,
}

/// With the registry that the library keeps in memory, which has references and GUIDs.
pub fn written() -> &'static Written {
    static WRITTEN: LazyLock<Written> = LazyLock::new(|| Written::with("mock://"));
    &WRITTEN
}

/// The path of one of the schemas that they were written with.
pub fn schema_file(name: &str) -> String {
    format!("{}/tests/cases/schemas/{name}", env!("CARGO_MANIFEST_DIR"))
}

impl Written {
    pub fn with(registry: &str) -> Self {
        let (folder, origin) = (rig().file(&unique("serializers")), unique("origin"));
        std::fs::create_dir(&folder).unwrap();
        let mut python = Command::new(format!("{}/venv/bin/python", rig().var("CACHE")));
        let output = python.arg(rig_script("serializers.py")).args([registry, &folder, &origin]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Self { json: serde_json::from_slice(&output.stdout).unwrap(), folder, origin }
    }

    pub fn records(&self, name: &str) -> Vec<Rec> {
        let bytes = |text: &Value| text.as_str().map(|text| BASE64_STANDARD.decode(text).unwrap());
        let record = |json: &Value| {
            let bare = Rec { key: bytes(&json["key"]), ..Rec::new(bytes(&json["value"]).unwrap()) };
            let headers = json["headers"].as_array().unwrap().iter();
            headers.fold(bare, |record, pair| record.header(pair[0].as_str().unwrap(), bytes(&pair[1]).unwrap()))
        };
        self.json["records"][name].as_array().unwrap().iter().map(record).collect()
    }

    /// What a registry answers for these records, by path.
    pub fn replies(&self) -> Value {
        self.json["replies"].clone()
    }
}
