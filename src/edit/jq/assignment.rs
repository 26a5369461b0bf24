//! Assignment and deletion as jq has them: find the paths in the input first, and then change each.
//!
//! jaq changes a value while it walks it, which touches what the program did not name. There, `(.a | strings) = "x"` adds
//! `"a":null` to an object without `a`, `del(.[0], .[1])` removes the first item and the third, and `.a.b = 1` needs an `a`.

use std::iter::once;

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Pattern, Term};
use jaq_core::native::{self, Fun, bome};
use jaq_core::path::{Opt, Part};
use jaq_core::{Bind, Cv, DataT, RunPtr, ValT};
use jaq_json::{Num, Rc, Val, ValR, ValX};

use crate::runtime::prelude::*;

/// No program can write these names.
const MODIFY: &str = "!modify";
const ASSIGNED: &str = "$!assigned";

/// Makes each assignment in a program a call of the filter that is defined here.
pub fn rewrite_assignments(term: &mut Term<&str>) {
    inner_terms(term).into_iter().for_each(rewrite_assignments);
    let Term::BinOp(target, operator, source) = term else { return };
    let with_assigned = |operator| Term::BinOp(Term::Id.into(), operator, Term::Var(ASSIGNED).into());
    let update = match operator {
        BinaryOp::Update => None,
        BinaryOp::Assign => Some(Term::Var(ASSIGNED)),
        BinaryOp::UpdateMath(math) => Some(with_assigned(BinaryOp::Math(*math))),
        BinaryOp::UpdateAlt => Some(with_assigned(BinaryOp::Alt)),
        _ => return,
    };
    let (target, source) = (std::mem::take(&mut **target), std::mem::take(&mut **source));
    *term = match update {
        None => Term::Call(MODIFY, vec![target, source]),
        Some(update) => {
            let binding = BinaryOp::Pipe(Some(Pattern::Var(ASSIGNED)));
            Term::BinOp(source.into(), binding, Term::Call(MODIFY, vec![target, update]).into())
        }
    };
}

fn inner_terms<'t, 's>(term: &'t mut Term<&'s str>) -> Vec<&'t mut Term<&'s str>> {
    match term {
        Term::Id | Term::Recurse | Term::Num(_) | Term::Var(_) | Term::Break(_) | Term::Arr(None) => Vec::new(),
        Term::Arr(Some(inner)) | Term::Neg(inner) | Term::Label(_, inner) => vec![&mut **inner],
        Term::Str(_, parts) => parts
            .iter_mut()
            .filter_map(|part| if let StrPart::Term(inner) = part { Some(inner) } else { None })
            .collect(),
        Term::Obj(members) => members.iter_mut().flat_map(|(key, value)| once(key).chain(value)).collect(),
        Term::BinOp(left, _, right) => vec![&mut **left, &mut **right],
        Term::Fold(_, items, _, arguments) => once(&mut **items).chain(arguments).collect(),
        Term::TryCatch(tried, caught) => once(&mut **tried).chain(caught.as_deref_mut()).collect(),
        Term::IfThenElse(branches, otherwise) => {
            branches.iter_mut().flat_map(|(test, then)| [test, then]).chain(otherwise.as_deref_mut()).collect()
        }
        Term::Def(definitions, rest) => definitions.iter_mut().map(|it| &mut it.body).chain([&mut **rest]).collect(),
        Term::Call(_, arguments) => arguments.iter_mut().collect(),
        Term::Path(head, path) => {
            let indexes = path.0.iter_mut().flat_map(|(part, _)| match part {
                Part::Index(index) => [Some(index), None],
                Part::Range(from, to) => [from.as_mut(), to.as_mut()],
            });
            once(&mut **head).chain(indexes.flatten()).collect()
        }
    }
}

pub fn assignment_filters<D: for<'a> DataT<V<'a> = Val>>() -> [Fun<D>; 2] {
    let modify_filter: RunPtr<D> = |input| Box::new(modify::<D>(input).transpose().into_iter());
    let delete_filter: RunPtr<D> = |(mut context, value)| {
        let paths = context.pop_var().values().map(|path| path?.values().collect()).collect::<Result<Vec<_>, _>>();
        match paths {
            Ok(paths) => Box::new(delete(value, &paths).transpose().into_iter()),
            Err(error) => bome(Err(error)),
        }
    };
    [(MODIFY, [Bind::Fun(()), Bind::Fun(())].into(), modify_filter), ("delpaths", native::v(1), delete_filter)]
        .map(native::run::<D>)
}

/// `None` where the whole value is deleted.
type Remains<'a> = Result<Option<Val>, jaq_core::Exn<'a, Val>>;

/// Each path gets the first value that the update gives for it, and is deleted if that gives none.
fn modify<'a, D: for<'v> DataT<V<'v> = Val>>((mut context, mut value): Cv<'a, D>) -> Remains<'a> {
    let ((update, update_context), (target, target_context)) = (context.pop_fun(), context.pop_fun());
    let found = target.paths((target_context, (value.clone(), Default::default())));
    let paths: Vec<Vec<Val>> = found.map_ok(|(_, path)| path.iter().cloned().collect()).try_collect()?;
    let mut deleted = Vec::new();
    for mut path in paths {
        path.reverse();
        let new = update.run((update_context.clone(), get(&value, &path)?)).next().transpose()?;
        match new {
            Some(new) => value = set(value, &path, &new)?,
            None => deleted.push(path),
        }
    }
    delete(value, &deleted)
}

fn get(value: &Val, path: &[Val]) -> ValR {
    path.iter().try_fold(value.clone(), ValT::index)
}

/// Makes whatever is missing on the way.
fn set<'a>(mut value: Val, path: &[Val], new: &Val) -> ValX<'a> {
    let Some((step, rest)) = path.split_first() else { return Ok(new.clone()) };
    if matches!(value, Val::Null) {
        value = if matches!(step, Val::TStr(_)) { Val::obj(Default::default()) } else { Val::Arr(Rc::default()) };
    }
    if let (Val::Arr(items), Val::Num(Num::Int(at @ 0..))) = (&mut value, step)
        && at.unsigned_abs() >= items.len()
    {
        Rc::make_mut(items).resize(at.unsigned_abs() + 1, Val::Null);
    }
    value.map_index(step, Opt::Essential, |inner| once(set(inner, rest, new)))
}

/// All the paths are of `value` as it is, so the last goes first.
fn delete<'a>(value: Val, paths: &[Vec<Val>]) -> Remains<'a> {
    let mut found = BTreeSet::new();
    paths.iter().try_for_each(|path| resolve(&value, path, Vec::new(), &mut found))?;
    found.iter().rev().try_fold(Some(value), |value, path| value.map_or(Ok(None), |value| remove(value, path)))
}

/// Finds what a path leads to, if anything, with each item counted from the start and each slice taken apart.
fn resolve(value: &Val, path: &[Val], so_far: Vec<Val>, found: &mut BTreeSet<Vec<Val>>) -> jaq_core::ValR<(), Val> {
    let Some((step, rest)) = path.split_first() else {
        found.insert(so_far);
        return Ok(());
    };
    let steps = match (value, step) {
        (Val::Null, _) => Vec::new(),
        (Val::Arr(items), Val::Num(Num::Int(at))) => {
            let at = if *at < 0 { items.len().checked_add_signed(*at) } else { Some(at.unsigned_abs()) };
            at.filter(|at| *at < items.len()).map(Val::from).into_iter().collect()
        }
        (Val::Arr(items), Val::Obj(_)) if rest.is_empty() => {
            (0..items.len()).map(Val::from).collect::<Val>().index(step)?.values().try_collect()?
        }
        _ => vec![step.clone()],
    };
    steps.into_iter().try_for_each(|step| {
        resolve(&value.clone().index(&step)?, rest, so_far.iter().cloned().chain([step]).collect(), found)
    })
}

fn remove<'a>(mut value: Val, path: &[Val]) -> Remains<'a> {
    let Some((step, rest)) = path.split_first() else { return Ok(None) };
    // jaq would put the last key in the place of the one that goes.
    if let (Val::Obj(members), []) = (&mut value, rest) {
        Rc::make_mut(members).shift_remove(step);
        return Ok(Some(value));
    }
    value.map_index(step, Opt::Essential, |inner| remove(inner, rest).transpose().into_iter()).map(Some)
}
