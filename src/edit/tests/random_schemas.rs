//! Seeded Avro and Protobuf bodies, written in ways that a serializer may choose and JSON does not show.
//!
//! Each is built from pieces. An edit of one field must give the same pieces, with only that field's replaced.

use fastrand::Rng;

use super::*;

const AVRO: &str = r#"{"type":"record","name":"R","fields":[
    {"name":"id","type":"long"},
    {"name":"n","type":["null","int","long"]},
    {"name":"s","type":["bytes","string"]},
    {"name":"f","type":"double"},
    {"name":"list","type":{"type":"array","items":{"type":"record","name":"I","fields":[
        {"name":"k","type":"int"},{"name":"v","type":["int","long"]}]}}},
    {"name":"map","type":{"type":"map","values":"int"}}]}"#;

const PROTOBUF: &str = "syntax = 'proto3'; message M {
    int64 id = 1; string s = 2; repeated int32 numbers = 3; repeated I list = 4; map<string, int32> map = 5;
    oneof choice { int32 a = 6; string b = 7; }
    message I { int32 k = 1; int32 v = 2; } }";

/// A small varint, now and then with a byte that it does not need.
fn padded(random: &mut Rng, number: u8) -> Vec<u8> {
    if random.u8(..3) == 0 { vec![number | 0x80, 0] } else { vec![number] }
}

/// A body's bytes, and programs with the bytes that each must give.
type Sample = (Vec<u8>, Vec<(&'static str, Vec<u8>)>);

/// Blocks of items, each of which says whether it gives its size.
fn avro_blocks(blocks: &[(bool, Vec<Vec<u8>>)]) -> Vec<u8> {
    let block = |(has_size, items): &(bool, Vec<Vec<u8>>)| {
        let (count, bytes) = (items.len() as u8 * 2, items.concat());
        [if *has_size { vec![count - 1, bytes.len() as u8 * 2] } else { vec![count] }, bytes].concat()
    };
    blocks.iter().filter(|(_, items)| !items.is_empty()).flat_map(block).chain([0]).collect()
}

fn avro_sample(random: &mut Rng) -> Sample {
    let (n_branch, s_branch, v_branch) =
        (random.choice([2, 4]).unwrap(), random.choice([0, 2]).unwrap(), random.choice([0, 2]).unwrap());
    let nan = f64::from_bits(f64::NAN.to_bits() | random.u64(..1000)).to_le_bytes().to_vec();
    let k = padded(random, 2);
    let mut list = vec![(random.bool(), vec![[&k[..], &[v_branch, 8]].concat()])];
    let mut map = vec![(random.bool(), vec![[&b"\x02z"[..], &padded(random, 2)].concat()])];
    for number in 2..random.u8(3..7) {
        for blocks in [&mut list, &mut map] {
            blocks.extend(random.bool().then(|| (random.bool(), Vec::new())));
        }
        let branch = random.choice([0, 2]).unwrap();
        list.last_mut().unwrap().1.push([padded(random, number * 2), vec![branch, 8]].concat());
        map.last_mut().unwrap().1.push([vec![2, random.choice(*b"abc").unwrap()], padded(random, number * 2)].concat());
    }
    let (id, n, s) = (padded(random, 10), [vec![n_branch], padded(random, 6)].concat(), vec![s_branch, 2, b'x']);
    let pieces = [id, n, s, nan, avro_blocks(&list), avro_blocks(&map)];
    let with = |at: usize, piece: &[u8]| [&pieces[..at].concat(), piece, &pieces[at + 1..].concat()].concat();
    let first_replaced = |blocks: &[(bool, Vec<Vec<u8>>)], by: Option<Vec<u8>>| {
        let mut blocks = blocks.to_vec();
        blocks[0].1.splice(..1, by);
        avro_blocks(&blocks)
    };
    let edits = vec![
        (".id = -1", with(0, &[1])),
        (".n = 4", with(1, &[n_branch, 8])),
        (".n = 4294967296", with(1, &[4, 0x80, 0x80, 0x80, 0x80, 0x20])),
        ("del(.n)", with(1, &[0])),
        (r#".s = "YWJj""#, with(2, if s_branch == 0 { b"\0\x06abc" } else { b"\x02\x08YWJj" })),
        (".list[0].v = 5", with(4, &first_replaced(&list, Some([&k[..], &[v_branch, 10]].concat())))),
        ("del(.list[0])", with(4, &first_replaced(&list, None))),
        (".map.z = 0", with(5, &first_replaced(&map, Some(b"\x02z\0".into())))),
        ("del(.map.z)", with(5, &first_replaced(&map, None))),
    ];
    (pieces.concat(), edits)
}

fn protobuf_sample(random: &mut Rng) -> Sample {
    let sized = |tag: u8, bytes: &[u8]| [&[tag, bytes.len() as u8], bytes].concat();
    let (k, second, is_packed) = (padded(random, 1), padded(random, 2), random.bool());
    let item = |v: u8| sized(0x22, &[&[0x78, 1, 0x10, v, 0x08][..], &k].concat());
    let numbers = |first: u8| match is_packed {
        true => sized(0x1a, &[&[first][..], &second].concat()),
        false => [&[0x18, first, 0x18][..], &second].concat(),
    };
    // The order within each group matters, so a group is shuffled as one.
    let mut pieces = vec![
        ("id", [vec![0x08, 9, 0x08], padded(random, 5)].concat()),
        ("s", sized(0x12, random.choice([&b""[..], b"x"]).unwrap())),
        ("numbers", numbers(1)),
        ("list", [item(4), sized(0x22, &[vec![0x08], padded(random, 2)].concat())].concat()),
        ("z", sized(0x2a, b"\x10\x01\x0a\x01z")),
        ("y", sized(0x2a, b"\x0a\x01y")),
        ("choice", [&b"\x3a\x01b\x30"[..], &padded(random, 3)].concat()),
        ("unknown", b"\x4b\x08\x01\x4c\x55abcd".into()),
    ];
    random.shuffle(&mut pieces);
    let with = |name: &str, new: &[u8]| {
        pieces.iter().flat_map(|it| if it.0 == name { new } else { &it.1 }).copied().collect_vec()
    };
    let second_item = pieces.iter().find(|it| it.0 == "list").unwrap().1[item(4).len()..].to_vec();
    let edits = vec![
        (".id = 1", with("id", &[0x08, 1])),
        (".id = 0", with("id", &[])),
        (r#".s = "new""#, with("s", b"\x12\x03new")),
        (".numbers[0] = 7", with("numbers", &numbers(7))),
        (".list[0].v = 5", with("list", &[&item(5)[..], &second_item].concat())),
        ("del(.list[0])", with("list", &second_item)),
        (".map.z = 2", with("z", &sized(0x2a, b"\x10\x02\x0a\x01z"))),
        ("del(.map.z)", with("z", &[])),
        ("del(.a)", with("choice", &[])),
        (r#"del(.a) | .b = """#, with("choice", b"\x3a\0")),
        (r##"del(."#9")"##, with("unknown", b"\x55abcd")),
    ];
    (with("", &[]), edits)
}

fn check(schemas: &mut TopicDecoder, prefix: &[u8], sample: fn(&mut Rng) -> Sample) {
    let mut editors = HashMap::new();
    for seed in seeds(300) {
        let random = &mut Rng::with_seed(seed);
        let ((body, edits), prefix) = (sample(random), if random.bool() { prefix } else { &[] });
        for (program, expected) in edits.into_iter().chain([".", "walk(.)"].map(|program| (program, body.clone()))) {
            let editor = editors.entry(program).or_insert_with(|| editor(program));
            let after = value_after(editor, &[prefix, &body].concat(), schemas);
            assert_eq!(after, Ok([prefix, &expected].concat()), "seed {seed}: {program} on {body:?}");
        }
    }
}

#[test]
fn an_edit_of_avro_changes_only_what_it_names() {
    // No body with this id fits the schema without its prefix as well.
    check(&mut with_schema("r.avsc", AVRO), b"\0\0\0\x03\x07", avro_sample);
}

#[test]
fn an_edit_of_protobuf_changes_only_what_it_names() {
    check(&mut with_schema("m.proto", PROTOBUF), b"\0\0\0\0\x07\0", protobuf_sample);
}
