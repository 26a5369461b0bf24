//! A Protobuf schema, with its messages laid out in a table so that a body is read without looking up names.

use prost_reflect::{Cardinality, DescriptorPool, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};

use crate::runtime::prelude::*;
use crate::schema::json_out::{FieldName, Fit, misfit};

#[derive(derive_more::Debug)]
#[debug("{}", file.name())]
pub struct ProtobufSchema {
    /// The file whose messages a record's indexes count.
    file: FileDescriptor,
    /// Whether it was text in which maps are written `map<K, V>`. Some writers' indexes then count their entries' types,
    /// and some do not.
    hides_map_entries: bool,
    pub(super) messages: Vec<MessageType>,
    /// Each message's place in `messages`.
    pub(super) places: HashMap<String, usize>,
    /// The place of the file's first message, which most records hold.
    first: Option<usize>,
}

pub(super) struct MessageType {
    pub name: String,
    /// In the order in which the schema declares them.
    pub fields: Vec<MessageField>,
    /// Each field's number and its place in `fields`, sorted.
    pub by_number: Vec<(u32, usize)>,
    /// Whether it is in a package of types that may have a JSON form of their own.
    pub is_well_known: bool,
}

pub(super) struct MessageField {
    pub name: FieldName,
    pub kind: ProtoKind,
    pub presence: Presence,
    pub number: u32,
    pub is_packed: bool,
    pub is_group: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Presence {
    /// Where it is absent, it has its type's default.
    Implicit,
    Optional,
    /// With a number that the fields of one `oneof` share.
    OneOf(u32),
    Required,
    Repeated,
    Map,
}

pub(super) enum ProtoKind {
    /// A number, a boolean, a string or bytes.
    Scalar(Kind),
    Enum(Arc<BTreeMap<i32, String>>),
    /// A place in the table.
    Message(usize),
}

impl ProtoKind {
    /// Whether several of its values can be packed together.
    pub fn is_number(&self) -> bool {
        !matches!(self, Self::Message(_) | Self::Scalar(Kind::String | Kind::Bytes))
    }
}

impl ProtobufSchema {
    pub(super) fn new(pool: &DescriptorPool, main_file: &str, hides_map_entries: bool) -> Result<Self> {
        let file = pool.get_file_by_name(main_file).context("its file is missing")?;
        let places: HashMap<_, _> = pool.all_messages().map(|it| it.full_name().to_owned()).zip(0..).collect();
        // Of several names for one number, the first counts.
        let names = |it: &prost_reflect::EnumDescriptor| {
            let values = it.enum_descriptor_proto().value.iter().rev();
            Arc::new(values.map(|value| (value.number(), value.name().to_owned())).collect::<BTreeMap<_, _>>())
        };
        let enums: HashMap<_, _> = pool.all_enums().map(|it| (it.full_name().to_owned(), names(&it))).collect();
        let kind = |field: &FieldDescriptor| match field.kind() {
            Kind::Message(message) => ProtoKind::Message(places[message.full_name()]),
            Kind::Enum(values) => ProtoKind::Enum(enums[values.full_name()].clone()),
            scalar => ProtoKind::Scalar(scalar),
        };
        let message = |message: MessageDescriptor| {
            let declared = message.descriptor_proto().field.iter();
            let fields = declared.filter_map(|field| message.get_field(field.number().cast_unsigned())).collect_vec();
            let field = |it| MessageField {
                kind: kind(it),
                name: FieldName::new(it.name()),
                presence: presence(it),
                number: it.number(),
                is_packed: it.is_packed(),
                is_group: it.is_group(),
            };
            MessageType {
                name: message.full_name().to_owned(),
                by_number: fields.iter().map(FieldDescriptor::number).zip(0..).sorted().collect(),
                fields: fields.iter().map(field).collect(),
                is_well_known: matches!(message.package_name(), "google.protobuf" | "google.type" | "confluent.type"),
            }
        };
        let messages = pool.all_messages().map(message).collect();
        let first = file.messages().next().map(|message| places[message.full_name()]);
        Ok(Self { file, hides_map_entries, messages, places, first })
    }

    pub fn message_name(&self, place: usize) -> &str {
        &self.messages[place].name
    }

    /// The type that an `Any` names, if the schema has it.
    pub(super) fn message_of_url(&self, url: &str) -> Option<&MessageType> {
        self.places.get(url.rsplit('/').next().unwrap_or(url)).map(|place| &self.messages[*place])
    }

    /// As `messages_at`, for a file that may have been given with a message. Indexes that lead nowhere in it, or a message
    /// from another file, show that it is not the writer's file, and the given message then stands.
    pub fn messages_of_frame(&self, indexes: &[usize], given: Option<usize>) -> Fit<(usize, Option<usize>)> {
        let Some(given) = given else { return self.messages_at(indexes) };
        let is_in_file =
            |name| self.file.parent_pool().get_message_by_name(name).is_some_and(|it| it.parent_file() == self.file);
        match self.messages_at(indexes) {
            Ok((found, other)) if found != given && other != Some(given) && is_in_file(self.message_name(given)) => {
                misfit(format_args!(
                    "its indexes name {}, and not {}",
                    self.message_name(found),
                    self.message_name(given)
                ))
            }
            _ => Ok((given, None)),
        }
    }

    /// The place of the message that a record's indexes lead to, and of another if they can be counted in two ways.
    pub fn messages_at(&self, indexes: &[usize]) -> Fit<(usize, Option<usize>)> {
        let follow = |skips_entries: bool| {
            let (first, rest) = indexes.split_first()?;
            let found = rest.iter().try_fold(self.file.messages().nth(*first)?, |outer, index| {
                outer.child_messages().filter(|inner| !(skips_entries && inner.is_map_entry())).nth(*index)
            });
            self.places.get(found.filter(|message| !message.is_map_entry())?.full_name()).copied()
        };
        let (found, other) = match indexes {
            [] | [0] => (self.first, None),
            _ if self.hides_map_entries => (follow(true), follow(false)),
            _ => (follow(false).or_else(|| follow(true)), None),
        };
        let Some(found) = found.or(other) else {
            return misfit(format_args!("the schema has no message at {indexes:?}"));
        };
        Ok((found, other.filter(|other| *other != found)))
    }

    /// The place of a message, by its full name or by an ending that no other has. Without a name, the file's only one.
    pub fn message_named(&self, name: Option<&str>) -> Result<usize> {
        let own = || self.file.messages().map(|message| message.full_name().to_owned());
        let Some(name) = name else {
            ensure!(self.first.is_some(), "it defines no message");
            let choose = || format!("name the message, which is one of: {}", own().take(20).join(", "));
            return self.first.filter(|_| own().count() == 1).with_context(choose);
        };
        let ending = format!(".{name}");
        let by_ending = self.places.iter().filter(|(full, _)| full.ends_with(&ending)).exactly_one().ok();
        let found = self.places.get(name).or(by_ending.map(|(_, place)| place));
        found.copied().with_context(|| format!("it has no one message `{name}`; it has {}", own().take(20).join(", ")))
    }
}

fn presence(field: &FieldDescriptor) -> Presence {
    match (field.cardinality(), field.field_descriptor_proto().oneof_index) {
        _ if field.is_map() => Presence::Map,
        // A map's entry may leave out its key or its value in proto2 as well.
        _ if field.parent_message().is_map_entry() => Presence::Implicit,
        (Cardinality::Repeated, _) => Presence::Repeated,
        (Cardinality::Required, _) => Presence::Required,
        (_, Some(oneof)) => Presence::OneOf(oneof.cast_unsigned()),
        _ if field.supports_presence() => Presence::Optional,
        _ => Presence::Implicit,
    }
}
