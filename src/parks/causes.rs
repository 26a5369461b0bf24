//! A pipeline's causes: which of its shapes are one group, and what each group is called.

use foldhash::fast::FixedState;

use super::names::{OTHER, Symbol, TextPool};
use super::shape::{FREQUENT, ParkReason, Shape, learn};
use super::shape_pool::PooledShape;
use crate::runtime::prelude::*;

#[derive(Debug)]
pub struct Cause {
    pub name: Arc<str>,
    pub template: Shape,
    /// Its shape that was read first. The cause keeps that when it becomes more general and is renamed.
    pub first_shape: Symbol,
}

/// The causes as they were at one moment. They never change, so a row that was shown keeps its meaning.
#[derive(Debug, Default)]
pub struct Causes {
    pub list: Vec<Cause>,
    /// The place in `list` for each shape that had parks.
    places: Vec<Option<u32>>,
    by_frame: HashMap<u64, Vec<u32>, FixedState>,
}

/// All that causes depend on.
#[derive(Debug, Default, PartialEq)]
struct ShapeCensus {
    /// The parks of each shape, up to `FREQUENT`.
    parks: Vec<u8>,
    /// Each shape and outline that some park has together.
    outlines: HashSet<(Symbol, Symbol), FixedState>,
}

/// The parks that were ever added, those that are listed, and the progress. One changes whenever any park comes or goes.
type ParksStamp = (u64, u64, Option<(u64, u64)>);

/// The last causes, with what they were made from.
#[derive(Debug, Default)]
pub(super) struct LatestCauses {
    stamp: ParksStamp,
    census: ShapeCensus,
    causes: Arc<Causes>,
}

impl LatestCauses {
    /// Works the causes out again only if the shapes have changed. `parks` gives shapes, with an outline and a count.
    pub fn get(
        &mut self,
        stamp: ParksStamp,
        parks: impl Iterator<Item = (Symbol, Symbol, u64)>,
        (shapes, outlines): (&[PooledShape], &TextPool),
    ) -> Arc<Causes> {
        if std::mem::replace(&mut self.stamp, stamp) != stamp {
            let census = ShapeCensus::of(shapes.len(), parks);
            if census != self.census {
                (self.causes, self.census) = (Arc::new(census.learn(shapes, outlines)), census);
            }
        }
        self.causes.clone()
    }
}

impl ShapeCensus {
    fn of(shapes: usize, parks: impl Iterator<Item = (Symbol, Symbol, u64)>) -> Self {
        let mut census = Self { parks: vec![0; shapes], ..Self::default() };
        let mut last_outlines = vec![Symbol::MAX; shapes];
        parks.for_each(|(shape, outline, more)| {
            let parks = &mut census.parks[shape as usize];
            *parks = (u64::from(*parks) + more).clamp(1, FREQUENT.into()) as u8;
            if std::mem::replace(&mut last_outlines[shape as usize], outline) != outline {
                census.outlines.insert((shape, outline));
            }
        });
        census
    }

    fn learn(&self, shapes: &[PooledShape], outlines: &TextPool) -> Causes {
        let live = Vec::from_iter(self.parks.iter().positions(|parks| *parks > 0));
        let mut learnt = learn(&Vec::from_iter(live.iter().map(|at| (&*shapes[*at].shape, self.parks[*at]))));
        learnt.sort_by(|a, b| a.template.text().cmp(b.template.text()));
        let mut learnt_at = vec![0; shapes.len()];
        for (at, cause) in learnt.iter().enumerate() {
            cause.members.iter().for_each(|member| learnt_at[live[*member]] = at);
        }
        let pairs = self.outlines.iter().map(|(shape, outline)| (learnt_at[*shape as usize], *outline as usize));
        let outline_of_cause = only_partners(learnt.len(), pairs.clone());
        let cause_of_outline = only_partners(outlines.len(), pairs.map(|(cause, outline)| (outline, cause)));

        let mut causes = Causes { places: vec![None; shapes.len()], ..Causes::default() };
        let mut places = HashMap::<Arc<str>, u32>::new();
        for (at, cause) in learnt.into_iter().enumerate() {
            let own = outline_of_cause[at].filter(|it| *it > OTHER as usize && cause_of_outline[*it] == Some(at));
            let name = Arc::<str>::from(cause.template.name(own.map(|it| &**outlines.label(it as Symbol))));
            let members = cause.members.iter().map(|member| live[*member]);
            let first_shape = members.clone().min().unwrap_or_default() as Symbol;
            // One name is one group, even where two templates read alike.
            let place = *places.entry(name.clone()).or_insert(causes.list.len() as u32);
            causes.by_frame.entry(cause.template.frame()).or_default().push(place);
            members.for_each(|shape| causes.places[shape] = Some(place));
            if place as usize == causes.list.len() {
                causes.list.push(Cause { name, template: cause.template, first_shape });
            }
        }
        causes
    }
}

/// For each number below `count`, the one number that it is paired with, if there is just one.
fn only_partners(count: usize, pairs: impl Iterator<Item = (usize, usize)>) -> Vec<Option<usize>> {
    let mut partners = vec![(None, true); count];
    for (own, other) in pairs {
        let (partner, is_only) = &mut partners[own];
        *is_only &= partner.replace(other).is_none_or(|before| before == other);
    }
    partners.into_iter().map(|(partner, is_only)| partner.filter(|_| is_only)).collect()
}

impl Causes {
    /// The place in `list` of a shape's cause, if the shape had parks when these were worked out.
    pub(super) fn find(&self, shape: Symbol) -> Option<usize> {
        self.places.get(shape as usize)?.map(|place| place as usize)
    }

    /// As `find`, for a park of the index that these came from, while that is unchanged.
    pub(super) fn place(&self, shape: Symbol) -> usize {
        self.find(shape).unwrap_or_else(|| unreachable!("every park's shape is in the census"))
    }

    /// The name of the group that a park is in, or would be in, though the index may not have it.
    pub fn name_of(&self, reason: &ParkReason) -> Arc<str> {
        let candidates = self.by_frame.get(&reason.shape.frame()).into_iter().flatten();
        let cause =
            candidates.map(|place| &self.list[*place as usize]).find(|it| reason.shape.fits(it.template.text()));
        cause.map_or_else(|| reason.name().into(), |cause| cause.name.clone())
    }
}
