//! Compiles Protobuf schemas: from a registry's text or descriptors, from `.proto` files, or from a descriptor set.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost::Message;
use prost_reflect::prost_types::{FileDescriptorProto, FileDescriptorSet};
use protox::file::{
    ChainFileResolver, DescriptorSetFileResolver, File, FileResolver, GoogleFileResolver, IncludeFileResolver,
};
use protox::{Compiler, Error};
use regex::Regex;

use super::types::ProtobufSchema;
use crate::runtime::prelude::*;
use crate::schema::json_out::MOST_DEPTH;

/// A registry gives no name to the file that an id stands for.
const MAIN_FILE: &str = "(the schema).proto";

/// `google/type` and `confluent`. The library has `google/protobuf`.
struct BuiltInFiles;

impl FileResolver for BuiltInFiles {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        let mut files = include_str!("built_in.proto").split("// file: ").filter_map(|part| part.split_once('\n'));
        let (_, source) = files.find(|(own, _)| *own == name).ok_or_else(|| Error::file_not_found(name))?;
        let package = name.rsplit_once('/').unwrap_or_default().0.replace('/', ".");
        File::from_source(name, &format!("syntax = \"proto3\"; package {package}; {source}"))
    }
}

pub fn is_built_in(import: &str) -> bool {
    GoogleFileResolver::new().open_file(import).is_ok()
}

/// What a registry gave, by name: each is text, or a descriptor in base64.
struct RegistryFiles(BTreeMap<String, String>);

fn descriptor(source: &str) -> Option<FileDescriptorProto> {
    FileDescriptorProto::decode(&*BASE64_STANDARD.decode(source.trim()).ok()?).ok()
}

impl FileResolver for RegistryFiles {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        let source = self.0.get(name).ok_or_else(|| Error::file_not_found(name))?;
        match descriptor(source) {
            Some(file) => Ok(FileDescriptorProto { name: Some(name.to_owned()), ..file }.into()),
            None => File::from_source(name, source),
        }
    }
}

/// The compiler recurses through an option's value with no limit.
fn check_depth(source: &str) -> Result<()> {
    let brackets_and_what_hides_them =
        Regex::new(r#"[{}<>]|//.*|/\*(?s:.*?)\*/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"#)?;
    let mut depth = 0_usize;
    for found in brackets_and_what_hides_them.find_iter(source) {
        match found.as_str() {
            "{" | "<" => depth += 1,
            "}" | ">" => depth = depth.saturating_sub(1),
            _ => {}
        }
        ensure!(depth <= MOST_DEPTH, "it is nested deeper than the limit of {MOST_DEPTH}");
    }
    Ok(())
}

fn compile(mut files: ChainFileResolver, names: &[&str]) -> Result<prost_reflect::DescriptorPool> {
    files.add(GoogleFileResolver::new());
    files.add(BuiltInFiles);
    let mut compiler = Compiler::with_file_resolver(files);
    // Only the debug form has the file and the line.
    compiler.open_files(names).map_err(|error| anyhow!("{error:?}"))?;
    Ok(compiler.descriptor_pool())
}

impl ProtobufSchema {
    /// Each reference is an import's path and its source.
    pub fn parse(source: &str, references: &[(String, String)]) -> Result<Self> {
        references.iter().map(|(_, source)| &**source).chain([source]).try_for_each(check_depth)?;
        let mut files = ChainFileResolver::new();
        files.add(RegistryFiles(references.iter().cloned().chain([(MAIN_FILE.into(), source.into())]).collect()));
        let hides_map_entries = descriptor(source).is_none() && !source.contains("map_entry");
        Self::new(&compile(files, &[MAIN_FILE])?, MAIN_FILE, hides_map_entries)
    }

    /// Its imports are looked for in `folders`, and then beside it.
    pub fn from_proto_file(path: &Path, folders: &[PathBuf]) -> Result<Self> {
        let own_folder = path.parent().unwrap_or(Path::new(""));
        let (mut files, folders) = (ChainFileResolver::new(), folders.iter().map(PathBuf::as_path).chain([own_folder]));
        let name = folders.clone().find_map(|folder| path.strip_prefix(folder).ok()?.to_str()).unwrap_or_default();
        folders.for_each(|folder| files.add(IncludeFileResolver::new(folder.to_owned())));
        Self::new(&compile(files, &[name])?, name, true)
    }

    /// As `protoc --include_imports --descriptor_set_out` writes one, with the main file last.
    pub fn from_descriptor_set(bytes: &[u8]) -> Result<Self> {
        let set = FileDescriptorSet::decode(bytes).ok().filter(|set| !set.file.is_empty());
        let set = set.context("it is no descriptor set, and its name does not end in .avsc or .proto")?;
        let (mut files, names) = (ChainFileResolver::new(), set.file.iter().map(|file| file.name()).collect_vec());
        files.add(DescriptorSetFileResolver::new(set.clone()));
        Self::new(&compile(files, &names)?, names[names.len() - 1], false)
    }
}
