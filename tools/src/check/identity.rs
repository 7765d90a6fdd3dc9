//! Tells the lives of a name apart, and finds whose each output is.
//!
//! Outputs with `incarnations` and `me` say both. For the others it follows from the lists: a view
//! has those who stay in their old order, and then the joiners.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, bail};
use vcast_check::{History, MemberId, Record};

use super::transcript::{Life, STRANGER, Transcripts};
use crate::json::View;

/// Sorts a view after those that lead to it. Members that disagree on a list get different keys.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    number: u32,
    lineage: String,
    members: Vec<String>,
}

fn key(view: &View) -> Key {
    Key { number: view.number, lineage: view.lineage.clone(), members: view.members.clone() }
}

/// Returns a history for each life, and what to call each member.
pub fn resolve(transcripts: Transcripts) -> Result<(Vec<History>, HashMap<MemberId, String>)> {
    let mut lives = transcripts.lives;
    if lives.iter().flat_map(|life| &life.views).any(|view| view.own_incarnation().is_none()) {
        infer_incarnations(&mut lives);
        infer_owners(&mut lives);
    }
    let mut ids = HashMap::new();
    let mut names = HashMap::from([(STRANGER, "an unlisted sender".to_owned())]);
    let mut identify = |name: &str, incarnation: &str| {
        let next = MemberId(ids.len() as u32);
        let id = *ids.entry((name.to_owned(), incarnation.to_owned())).or_insert(next);
        names.entry(id).or_insert_with(|| name.to_owned());
        id
    };
    let (mut histories, mut files) = (Vec::new(), HashMap::new());
    for (index, life) in lives.into_iter().enumerate() {
        let owner = life.views.first().and_then(|view| view.me.as_ref().zip(view.own_incarnation()));
        let member = match owner {
            Some((name, incarnation)) => identify(name, incarnation),
            None => identify(&format!("the member of {}", life.file.display()), &index.to_string()),
        };
        if let Some(other) = files.insert(member, life.file.clone()) {
            bail!("{other:?} and {:?} are outputs of the same member; give each once", life.file);
        }
        histories.push(History { records: with_ids(life, &mut identify), ..History::new(member) });
    }
    Ok((histories, names))
}

fn with_ids(mut life: Life, identify: &mut impl FnMut(&str, &str) -> MemberId) -> Vec<Record> {
    let (mut views, mut members) = (life.views.iter(), Vec::new());
    for record in &mut life.records {
        match record {
            Record::View(record) => {
                let listed = views.next().into_iter().flat_map(|view| view.members.iter().zip(&view.incarnations));
                members = listed.map(|(name, incarnation)| identify(name, incarnation)).collect();
                record.members.clone_from(&members);
            }
            Record::Delivered { id, .. } => id.sender = members.get(id.sender.0 as usize).copied().unwrap_or(STRANGER),
            _ => {}
        }
    }
    life.records
}

/// What the outputs show of how a view came about.
#[derive(Default)]
struct Origin {
    previous: Option<Key>,
    /// How many lives begin with the view. One may have replaced a member of its name, in the same place.
    beginners: usize,
}

fn origins(lives: &[Life]) -> BTreeMap<Key, Origin> {
    let mut origins = BTreeMap::<Key, Origin>::new();
    for life in lives {
        if let Some(first) = life.views.first() {
            origins.entry(key(first)).or_default().beginners += 1;
        }
        for pair in life.views.windows(2) {
            origins.entry(key(&pair[1])).or_default().previous = Some(key(&pair[0]));
        }
    }
    origins
}

/// The incarnation that stands for "joined in this view".
fn born_in(number: u32, lineage: &str) -> String {
    format!("{number} {lineage}")
}

fn infer_incarnations(lives: &mut [Life]) {
    let mut known = BTreeMap::<Key, Vec<String>>::new();
    for (key, origin) in origins(lives) {
        let Key { number, lineage, members } = &key;
        let in_lineage =
            || known.keys().rfind(|other| other.lineage == *lineage && other.number.checked_add(1) == Some(*number));
        let previous = origin.previous.as_ref().or_else(in_lineage).and_then(|previous| known.get_key_value(previous));
        let mut before =
            previous.into_iter().flat_map(|(previous, incarnations)| previous.members.iter().zip(incarnations));
        let stayers = members.iter().take(members.len().saturating_sub(origin.beginners));
        let mut incarnations: Vec<_> =
            stayers.map_while(|name| Some(before.find(|(old, _)| *old == name)?.1.clone())).collect();
        incarnations.resize(members.len(), born_in(*number, lineage));
        known.insert(key, incarnations);
    }
    for view in lives.iter_mut().flat_map(|life| &mut life.views) {
        view.incarnations.clone_from(&known[&key(view)]);
    }
}

/// Gives each life a member that joined in its first view and is listed in all its views. Where
/// several fit, the choice changes only the names in a report.
fn infer_owners(lives: &mut [Life]) {
    let mut last_listed = HashMap::<(String, String), u32>::new();
    for view in lives.iter().flat_map(|life| &life.views) {
        for member in view.members.iter().cloned().zip(view.incarnations.iter().cloned()) {
            let last = last_listed.entry(member).or_default();
            *last = view.number.max(*last);
        }
    }
    // The longest lives have the fewest members to choose from.
    lives.sort_by_key(|life| Reverse(life.views.len()));
    let mut taken = HashSet::new();
    for life in lives {
        let Some(first) = life.views.first() else {
            continue;
        };
        let born = born_in(first.number, &first.lineage);
        let lists = |view: &&View, name: &str| view.rank(name).is_some_and(|rank| view.incarnations[rank] == born);
        let joiners = first.members.iter().filter(|name| lists(&first, name)).map(|name| (name.clone(), born.clone()));
        let owner = joiners.filter(|member| !taken.contains(member)).min_by_key(|member| {
            let is_named = first.me.as_ref() == Some(&member.0) || life.file.file_stem() == Some(member.0.as_ref());
            (Reverse(life.views.iter().filter(|view| lists(view, &member.0)).count()), !is_named, last_listed[member])
        });
        life.views[0].me = owner.as_ref().map(|(name, _)| name.clone());
        taken.extend(owner);
    }
}
