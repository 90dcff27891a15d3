//! The fast paths for records, held to the full check: both give the same output, entries, keys and warnings.

use std::path::Path;
use std::sync::Arc;

use dirtygate_check::rules::{Definition, Demand, Severity};
use dirtygate_check::{Schema, Validator};
use dirtygate_collect::Run;
use dirtygate_connector::{Encoder, Layout, TextEncoder};
use dirtygate_record::section::{Section, Value};
use dirtygate_record::values::{Template, Values};
use dirtygate_record::{Batch, DecimalMark, Delimiter, Dialect, Fault, Header, Row, Shape, Source, Syntax};
use proptest::prelude::*;
use proptest::sample::select;

use super::JobRules;
use super::work::Plan;

const NUMBERS: &str = concat!(
    r"-?[0-9]{1,3}|-?[0-9]{1,4}[.,][0-9]{1,4}|-?[0-9]{0,20}([.,][0-9]{0,15})?|-?0([.,]0)?|",
    r"[-+(]?[0-9]{1,4}([., '][0-9]{2,3}){1,3}\)?|-?\$ ?-?[0-9.]{1,3}\$?|-?[0-9]{1,2} ?\$|1[eE]\+?[0-9]{1,2}"
);
const BOOLEANS: &str = "true|false|true|false|Y|N|Y|N|TRUE|0|是|verdadero|truer|fals|\0true";
const MOMENTS: &str = concat!(
    r"(202[34]|0999|2100)-(0[0-4]|1[0-3])-([0-2][019]|3[012])( [0-2][034]:[056][09]:[056][09])?|",
    r"2024[-/]0?2[-/]29[ T]10:00(:00(\.[05]{1,7})?(Z|\+08:00)?)?|[0-3][019]\.0[23]\.202[34]( 10:00:00)?|[0-2][034]:00:00(\.5)?"
);
const TEXTS: &str = concat!(
    r#"(a|é|@|7|,|;| |"|'|\\|\t|\n|\r|\x01){0,5}|a{28,36}("|,|\\)?|\[1,\n?2\]|\{"b":1\}|"#,
    "123e4567-e89b-12d3-a456-42661417400[0aAg]"
);
const NULLS: &str = r"| |NA|N|-999|\\N";

/// A column's keys, and values that have a chance to fit it.
const COLUMNS: [(&str, &str); 31] = [
    ("type=int", NUMBERS),
    ("type=tinyint unsigned not null", NUMBERS),
    ("type=smallint;min=-5;max=100.5", NUMBERS),
    ("type=bigint;null-values=-999", NUMBERS),
    ("type=int;one-of=7|10|-1", NUMBERS),
    ("type=decimal(6,2)", NUMBERS),
    ("type=decimal(12,4);min=0;max=1000", NUMBERS),
    ("type=decimal(38,12);unit=$", NUMBERS),
    ("type=decimal;max-length=4", NUMBERS),
    ("type=float", NUMBERS),
    ("type=double;max=1e30", NUMBERS),
    ("type=boolean", BOOLEANS),
    ("type=boolean not null;one-of=true", BOOLEANS),
    ("type=date", MOMENTS),
    ("type=date;format=%d.%m.%Y;min=2024-02-29", MOMENTS),
    ("type=time;max=10:00:00", MOMENTS),
    ("type=timestamp", MOMENTS),
    ("type=timestamp;min=2024-02-29 10:00:00;max=2024-02-29 10:00:00.5", MOMENTS),
    ("type=timestamp;min=2024-02-29 03:00:00Z", MOMENTS),
    ("type=timestamp;format=%d.%m.%Y %H:%M:%S", MOMENTS),
    ("type=timestamp;format=%d.%m.%Y|%m.%d.%Y", MOMENTS),
    ("type=timestamp;format=%F %T", MOMENTS),
    ("type=timestamp;format=%d.%m.%Y", MOMENTS),
    ("type=timestamp;format=%F %H:%S:%M", MOMENTS),
    ("type=date;output-format=%d/%m/%Y", MOMENTS),
    ("type=text", TEXTS),
    ("type=text not null;pattern=[^@ ]+@?.*", TEXTS),
    ("type=text;min-length=2;max-length=3", TEXTS),
    ("type=varchar(4);one-of=a|é|a,", TEXTS),
    ("type=json", TEXTS),
    ("type=uuid", TEXTS),
];

/// A header. The columns `a` and `b` are declared, and `c` is not.
const HEADERS: [&[&str]; 7] =
    [&["a", "b"], &["a", "b"], &["a", "b", "c"], &["c", "B", "a"], &["a"], &["a", "c"], &["a", "A"]];

#[derive(Clone, Copy, Debug)]
enum Output {
    Text(Syntax),
    /// Just the declared columns.
    Projected(Syntax),
    #[cfg(feature = "parquet")]
    Arrow,
}

/// An encoder with only some of its ways.
struct Only {
    encoder: Box<dyn Encoder>,
    way: Way,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Any,
    Full,
    /// A clean record that gets the full check is a panic.
    Fast,
}

impl Encoder for Only {
    fn check<'a>(
        &'a self,
        source: &Source,
        shape: &'a Shape,
        row: &mut Row<'a>,
        faults: &mut Vec<Fault<'a>>,
    ) {
        self.encoder.check(source, shape, row, faults);
    }

    fn encode(&self, row: &Row, shape: &Shape, out: &mut Vec<u8>) {
        assert!(self.way != Way::Fast, "no fast path took {:?}", row.fields);
        self.encoder.encode(row, shape, out);
    }

    fn takes_as_is(&self, syntax: Syntax) -> bool {
        self.way != Way::Full && self.encoder.takes_as_is(syntax)
    }

    fn template(&self, model: &Row, shape: &Shape) -> Option<Template> {
        self.encoder.template(model, shape).filter(|_| self.way != Way::Full)
    }

    fn encode_values(&self, model: &Row, shape: &Shape, values: &mut Values) {
        self.encoder.encode_values(model, shape, values);
    }
}

#[derive(Debug)]
struct Case {
    /// The keys of `a` and `b`.
    columns: [&'static str; 2],
    has_rules: bool,
    source: Source,
    records: Vec<String>,
    output: Output,
}

fn section(keys: &str) -> Section {
    let mut section = Section::default();
    for (key, value) in keys.split(';').filter_map(|pair| pair.split_once('=')) {
        let is_list = ["one-of", "format", "null-values"].contains(&key);
        let value =
            if is_list { Value::List(value.split('|').map(String::from).collect()) } else { value.into() };
        section.set(key, value, Path::new(""));
    }
    section
}

impl Case {
    fn plan(&self) -> Plan {
        let columns =
            ["a", "b"].into_iter().zip(self.columns).map(|(name, keys)| (name.into(), section(keys)));
        let validator = Schema::new(columns.collect()).compile().unwrap();
        let mut rules = JobRules::default();
        let demands = [
            (Severity::Warn, Demand::Check("b IS NULL".into())),
            (Severity::Dirty, Demand::Check("a IS NOT NULL OR b IS NULL".into())),
            (Severity::Dirty, Demand::Unique(vec!["b".into(), "a".into()])),
        ];
        for (index, (severity, demand)) in demands.into_iter().enumerate().filter(|_| self.has_rules) {
            // Some types can't be in a key.
            let _ = rules.compiled.add(Definition { name: index.to_string(), severity, demand }, &validator);
        }
        Plan {
            run: Run::new("test"),
            validator: validator.into(),
            rules: rules.into(),
            id_seed: String::new(),
            writer_name: String::new(),
            omits_typed_rows: false,
        }
    }

    fn layout(&self, validator: &Arc<Validator>, way: Way) -> Layout {
        let declared = validator.declared();
        let found = self.source.header.as_ref().map_or(&[][..], |header| &header.names);
        let (shape, encoder): (_, Box<dyn Encoder>) = match self.output {
            Output::Text(Syntax::Csv) => (Shape::fixed(found, &declared), Box::new(TextEncoder(Syntax::Csv))),
            Output::Text(syntax) => (Shape::open(&declared), Box::new(TextEncoder(syntax))),
            Output::Projected(syntax) => (Shape::projected(&declared[..1]), Box::new(TextEncoder(syntax))),
            #[cfg(feature = "parquet")]
            Output::Arrow => {
                let mut shape = Shape::fixed(found, &declared);
                let settings = dirtygate_arrow::OutputSettings::new(Arc::clone(validator), None);
                let output = settings.bind(&shape, &Default::default(), &[]).unwrap();
                shape.storage = output.storage();
                (shape, Box::new(output))
            }
        };
        Layout { encoder: Box::new(Only { encoder, way }), ..Layout::unbound(shape) }
    }

    /// A line for each row, entry, key and warning.
    fn results(&self, plan: &Plan, way: Way) -> Vec<String> {
        let layout = Arc::new(self.layout(&plan.validator, way));
        let batch = Batch::of(self.source.clone(), &self.records);
        let mut checked = plan.check(batch, Some(layout), &Default::default());
        let mut results: Vec<String> = checked.with_rows(&[], |rows| {
            (0..rows.ends.len()).map(|row| rows.slice(row..row + 1).escape_ascii().to_string()).collect()
        });
        results.extend(checked.entries.iter().map(|entry| format!("{:?} {}", entry.record_no, entry.errors)));
        results
            .extend(checked.findings.unique_keys.iter().map(|key| format!("{} {:?}", key.record, key.bytes)));
        results.extend(checked.findings.warnings.iter().map(|warning| format!("{warning:?}")));
        results
    }
}

/// A column's keys, and its values. Each is one of a few, so that some batches have only clean ones.
fn column() -> impl Strategy<Value = (&'static str, Vec<String>)> {
    select(&COLUMNS[..]).prop_flat_map(|(keys, likely)| {
        let value = prop_oneof![12 => likely, 1 => NULLS, 1 => TEXTS];
        let picks = prop::collection::vec(any::<prop::sample::Index>(), 0..70);
        (prop::collection::vec(value, 1..16), picks)
            .prop_map(move |(few, picks)| (keys, picks.iter().map(|pick| pick.get(&few).clone()).collect()))
    })
}

fn dialect() -> impl Strategy<Value = Dialect> {
    let delimiters = [",", ";", "\t", "||", "whitespace"].map(|text| Delimiter::parse(text).unwrap());
    let quotes = vec![Some(b'"'), Some(b'"'), Some(b'\''), None];
    let any_dialect =
        (select(delimiters.to_vec()), select(quotes), prop::bool::weighted(0.2), prop::bool::weighted(0.2))
            .prop_map(|(delimiter, quote, escapes, trims)| Dialect {
                delimiter,
                quote,
                escape: escapes.then_some(b'\\'),
                trims,
            });
    prop_oneof![Just(Dialect::PLAIN), any_dialect]
}

fn source() -> impl Strategy<Value = Source> {
    let marks = vec![DecimalMark::Assumed, DecimalMark::Either, DecimalMark::Point, DecimalMark::Comma];
    let nulls: Vec<&[&str]> = vec![&[""], &[""], &["", "NA", "N"], &["NA"]];
    (select(marks), select(nulls)).prop_map(|(decimal_mark, nulls)| Source {
        decimal_mark,
        null_values: nulls.iter().map(|&null| null.into()).collect(),
        ..Source::default()
    })
}

fn output() -> impl Strategy<Value = Output> {
    select(vec![
        Output::Text(Syntax::Csv),
        Output::Text(Syntax::Csv),
        Output::Text(Syntax::JsonLines),
        Output::Projected(Syntax::Csv),
        Output::Projected(Syntax::JsonLines),
        #[cfg(feature = "parquet")]
        Output::Arrow,
    ])
}

/// How the cells of a record are written.
#[derive(Clone, Copy, Debug)]
enum Style {
    Needed,
    Quoted,
    Padded,
    /// With no quotes and no escapes, whatever it holds.
    Raw,
    /// With a delimiter at the end.
    Trailing,
}

fn csv_record(cells: &[&str], dialect: &Dialect, style: Style) -> String {
    let write = |&cell: &&str| {
        let mut bytes = Vec::new();
        dialect.push_cell(cell, &mut bytes);
        let written = String::from_utf8(bytes).unwrap();
        match (style, dialect.quote.map(char::from)) {
            (Style::Quoted, Some(quote)) if !written.starts_with(quote) => format!("{quote}{written}{quote}"),
            (Style::Padded, _) => format!(" {written} "),
            (Style::Raw, _) => cell.into(),
            _ => written,
        }
    };
    let last = matches!(style, Style::Trailing).then(String::new);
    Vec::from_iter(cells.iter().map(write).chain(last))
        .join(str::from_utf8(dialect.delimiter.bytes()).unwrap())
}

fn styles() -> impl Strategy<Value = Vec<Style>> {
    let any_style =
        select(vec![Style::Needed, Style::Needed, Style::Quoted, Style::Padded, Style::Raw, Style::Trailing]);
    prop_oneof![Just(vec![Style::Needed]), prop::collection::vec(any_style, 1..4)]
}

proptest! {
    #![proptest_config(dirtygate_seeded::cases(4000))]

    #[test]
    fn the_fast_path_for_csv_changes_no_result(
        [(a_keys, a), (b_keys, b)] in [column(), column()],
        (names, dialect, spare) in (select(&HEADERS[..]), dialect(), select(vec![0, 0, 0, 1])),
        (source, styles) in (source(), styles()),
        output in output(),
        has_rules in prop::bool::weighted(0.3),
    ) {
        let record = |((a, b), &style): ((&String, &String), _)| {
            let cells = names.iter().map(|&name| if name == "a" { a.as_str() } else { b });
            csv_record(&Vec::from_iter(cells), &dialect, style)
        };
        let records = a.iter().zip(&b).zip(styles.iter().cycle()).map(record).collect();
        let header = Header { spare, ..Header::new(dialect, names.iter().map(|&name| name.into()).collect()) };
        let source = Source { header: Some(header), ..source };
        let case = Case { columns: [a_keys, b_keys], has_rules, source, records, output };
        let plan = case.plan();
        prop_assert_eq!(case.results(&plan, Way::Any), case.results(&plan, Way::Full));
    }
}

proptest! {
    #![proptest_config(dirtygate_seeded::cases(1500))]

    #[test]
    fn the_fast_path_for_json_changes_no_result(
        [(a_keys, a), (b_keys, b)] in [column(), column()],
        forms in prop::collection::vec((any::<[bool; 2]>(), " ?", "(|||||x|,)"), 1..4),
        source in source(),
        has_rules in prop::bool::weighted(0.3),
    ) {
        let json = |text: &String, is_string| match text.as_str() {
            "" => "null".into(),
            _ if is_string => serde_json::to_string(text).unwrap(),
            _ => text.clone(),
        };
        let record = |((a, b), (are_strings, space, end)): (_, &([bool; 2], String, String))| {
            format!("{{\"a\":{space}{},{space}\"b\":{}}}{end}", json(a, are_strings[0]), json(b, are_strings[1]))
        };
        let records = a.iter().zip(&b).zip(forms.iter().cycle()).map(record).collect();
        let case = Case { columns: [a_keys, b_keys], has_rules, source, records, output: Output::Text(Syntax::JsonLines) };
        let plan = case.plan();
        prop_assert_eq!(case.results(&plan, Way::Any), case.results(&plan, Way::Full));
    }

    #[test]
    fn no_clean_record_of_an_ordinary_file_needs_the_full_check(
        (keys, cell) in select(&[
            ("type=decimal(10,2);min=0", "1.234,50"),
            ("type=timestamp;format=%d.%m.%Y %H:%M:%S", "29.02.2024 10:00:00"),
            ("type=boolean", "是"),
            ("type=int", "NA"),
            ("type=text not null;pattern=.+", "say \"no\", twice"),
        ][..]),
        dialect in dialect().prop_filter("it can write any cell", |dialect| dialect.quote.is_some()),
        style in select(vec![Style::Needed, Style::Quoted]),
        output in output(),
    ) {
        let records = vec![csv_record(&[cell, "7"], &dialect, style); 40];
        let header = Some(Header::new(dialect, vec!["a".into(), "b".into()]));
        let null_values = vec![String::new(), "NA".into()];
        let source = Source { header, null_values, decimal_mark: DecimalMark::Either, ..Source::default() };
        let case = Case { columns: [keys, "type=int"], has_rules: false, source, records, output };
        let results = case.results(&case.plan(), Way::Fast);
        prop_assert_eq!(&results, &vec![results[0].clone(); 40]);
    }
}

#[test]
fn a_batch_is_cut_where_a_long_key_makes_its_rows_large() {
    let header = Some(Header::new(Dialect::PLAIN, vec!["a".into(), "k".repeat(1 << 20)]));
    let source = Source { header, ..Source::default() };
    let records = vec!["1,2".into(); 40];
    let case = Case {
        columns: ["type=int"; 2],
        has_rules: false,
        source,
        records,
        output: Output::Text(Syntax::JsonLines),
    };
    assert_eq!(case.results(&case.plan(), Way::Any).len(), 3);
}
