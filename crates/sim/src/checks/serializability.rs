//! Strict serializability over several keys, by the method of Kingsbury and Alvaro's Elle.
//!
//! Each key holds a list, and each write appends an element that is unique. A read then shows the order of
//! all writes to its key so far, so no search is needed: the reads give edges between transactions, real
//! time gives more, and the history is strictly serializable exactly if they form no cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use super::{Guarantee, Violation, marked};
use crate::trace::stamp;

/// One access of a transaction to a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// It added an element, which no other step adds, to the list with this key.
    Append(String, String),
    /// It found these elements in the list with this key.
    Read(String, Vec<String>),
}

/// What a client knows of its transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It took effect, before this time.
    Committed(Duration),
    /// It did not take effect, and never will.
    Failed,
    /// It may take effect at any time, or never.
    Unknown,
}

/// A transaction, or a single command, as its client saw it. All times are by one clock.
#[derive(Clone, Debug)]
pub struct Transaction {
    /// Its appends, and those of its reads that were answered, in order.
    pub steps: Vec<Step>,
    /// A time before it was sent.
    pub called_at: Duration,
    /// How it ended.
    pub fate: Fate,
    /// The place in the history of the transaction before it in its pipeline.
    pub follows: Option<usize>,
}

impl fmt::Display for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.steps.iter().map(|step| match step {
            Step::Append(key, element) => format!("appends {element} to {key}"),
            Step::Read(key, found) => {
                let hidden = found.len().saturating_sub(4);
                let start = if hidden > 0 { format!("{hidden} more, ") } else { String::new() };
                format!("reads [{start}{}] in {key}", found[hidden..].join(", "))
            }
        });
        write!(f, "{}: {}", stamp(self.called_at), steps.collect::<Vec<_>>().join("; "))?;
        match self.fate {
            Fate::Committed(at) => write!(f, ", and commits by {}", stamp(at)),
            Fate::Failed => write!(f, ", and fails"),
            Fate::Unknown => write!(f, ", with an unknown outcome"),
        }
    }
}

/// Checks that a history of lists that began empty is strictly serializable, and that no append took
/// effect twice or despite a failure.
pub fn check_transactions(history: &[Transaction]) -> Result<(), Violation> {
    let lists = Lists::of(history)?;
    let mut graph = Graph(vec![Vec::new(); history.len()]);
    lists.add_edges(&mut graph)?;
    graph.add_real_time(history);
    let Some(cycle) = graph.cycle() else { return Ok(()) };
    let mut cycle: Vec<_> = cycle.into_iter().filter(|&(node, _)| node < history.len()).collect();
    // The one that was sent last is the likeliest to be wrong, and is shown last.
    let last = (0..cycle.len()).max_by_key(|&at| history[cycle[at].0].called_at).unwrap_or(0);
    cycle.rotate_left(last + 1);
    let mut evidence: Vec<_> =
        cycle.iter().map(|&(node, why)| format!("{} ({why})", history[node])).collect();
    evidence.last_mut().into_iter().for_each(|line| *line = marked(&*line));
    let summary = "no order explains these transactions: each comes before the next, and the last before the first";
    let at = cycle.last().map(|&(node, _)| history[node].called_at);
    Err(Violation { evidence, at, ..Violation::new(Guarantee::Linearizable, summary) })
}

struct Lists<'a> {
    history: &'a [Transaction],
    /// The transaction that appends each element to each key.
    writers: BTreeMap<(&'a str, &'a str), usize>,
    /// The longest that each list was found to be, and by whom.
    longest: BTreeMap<&'a str, (&'a [String], usize)>,
}

impl<'a> Lists<'a> {
    fn of(history: &'a [Transaction]) -> Result<Self, Violation> {
        let mut lists = Lists { history, writers: BTreeMap::new(), longest: BTreeMap::new() };
        for (number, step) in lists.steps() {
            match step {
                Step::Append(key, element) => _ = lists.writers.insert((key, element), number),
                Step::Read(key, found) => {
                    let longest = lists.longest.entry(key).or_insert((found, number));
                    if !longest.0.starts_with(found) && !found.starts_with(longest.0) {
                        let numbers = [longest.1, number];
                        return Err(lists.violation(
                            Guarantee::Linearizable,
                            "two reads disagree about a list",
                            &numbers,
                        ));
                    } else if found.len() > longest.0.len() {
                        *longest = (found, number);
                    }
                }
            }
        }
        Ok(lists)
    }

    fn steps(&self) -> impl Iterator<Item = (usize, &'a Step)> + use<'a> {
        let numbered = self.history.iter().enumerate();
        numbered.flat_map(|(number, it)| it.steps.iter().map(move |step| (number, step)))
    }

    /// The last of `numbers` is the offending one.
    fn violation(&self, guarantee: Guarantee, summary: &str, numbers: &[usize]) -> Violation {
        let mut evidence: Vec<_> = numbers.iter().map(|&it| self.history[it].to_string()).collect();
        evidence.last_mut().into_iter().for_each(|line| *line = marked(&*line));
        Violation { evidence, ..Violation::new(guarantee, summary) }
    }

    /// For each key, the transactions whose elements were seen in it, in that order.
    fn orders(&self) -> Result<BTreeMap<&'a str, Vec<usize>>, Violation> {
        let order = |(&key, &(elements, reader)): (&&'a str, &(&'a [String], usize))| {
            let mut seen = BTreeSet::new();
            let writers =
                elements.iter().map(|element| match self.writers.get(&(key, &**element)) {
                    None => Err(self.violation(
                        Guarantee::Linearizable,
                        "a read found what nobody appended",
                        &[reader],
                    )),
                    Some(&writer) if !seen.insert(element) => Err(self.violation(
                        Guarantee::ExactlyOnce,
                        "an append took effect twice",
                        &[writer, reader],
                    )),
                    Some(&writer) if self.history[writer].fate == Fate::Failed => Err(self
                        .violation(
                            Guarantee::ExactlyOnce,
                            "an append took effect despite its failure",
                            &[writer, reader],
                        )),
                    Some(&writer) => Ok(writer),
                });
            Ok((key, writers.collect::<Result<_, _>>()?))
        };
        self.longest.iter().map(order).collect()
    }

    fn add_edges(&self, graph: &mut Graph) -> Result<(), Violation> {
        let orders = self.orders()?;
        let seen: BTreeSet<usize> = orders.values().flatten().copied().collect();
        let took_effect = |number: usize| {
            seen.contains(&number) || matches!(self.history[number].fate, Fate::Committed(_))
        };
        // These come after all that was seen of their lists.
        let mut unseen = BTreeMap::<_, Vec<_>>::new();
        let visible: BTreeSet<_> = self
            .longest
            .iter()
            .flat_map(|(&key, it)| it.0.iter().map(move |element| (key, &**element)))
            .collect();
        for (&(key, _), &writer) in self
            .writers
            .iter()
            .filter(|&(it, &writer)| !visible.contains(it) && took_effect(writer))
        {
            unseen.entry(key).or_default().push(writer);
        }
        let next_writers = |key, length: usize| match orders[key].get(length) {
            Some(next) => std::slice::from_ref(next),
            None => unseen.get(key).map_or(&[][..], Vec::as_slice),
        };
        for (&key, order) in &orders {
            for (place, &writer) in order.iter().enumerate() {
                graph.add(writer, next_writers(key, place + 1), "the next appends behind it");
            }
        }
        for (number, transaction) in self.history.iter().enumerate().filter(|it| took_effect(it.0))
        {
            if let Some(earlier) = transaction.follows.filter(|&it| took_effect(it)) {
                graph.add(earlier, &[number], "the next is behind it in its pipeline");
            }
            for (place, step) in transaction.steps.iter().enumerate() {
                let Step::Read(key, found) = step else { continue };
                let is_own_right = |(at, other): (usize, &Step)| match other {
                    Step::Append(to, element) if to == key => {
                        found.contains(element) == (at < place)
                    }
                    _ => true,
                };
                if !transaction.steps.iter().enumerate().all(is_own_right) {
                    let summary = "a transaction does not read its own appends in their order";
                    return Err(self.violation(Guarantee::Linearizable, summary, &[number]));
                }
                if let Some(last) = found.len().checked_sub(1) {
                    graph.add(orders[&**key][last], &[number], "the next reads its append");
                }
                graph.add(
                    number,
                    next_writers(key, found.len()),
                    "it misses an append of the next",
                );
            }
        }
        Ok(())
    }
}

/// For each node, those that have to come after it, and why. The first nodes are the transactions.
struct Graph(Vec<Vec<(usize, &'static str)>>);

impl Graph {
    fn add(&mut self, from: usize, to: &[usize], why: &'static str) {
        self.0[from].extend(to.iter().filter(|&&to| to != from).map(|&to| (to, why)));
    }

    /// A chain of further nodes, one for each commit, keeps the number of these edges linear.
    fn add_real_time(&mut self, history: &[Transaction]) {
        const WHY: &str = "it ended before the next was sent";
        let ends = history.iter().enumerate().filter_map(|(number, it)| match it.fate {
            Fate::Committed(at) => Some((at, number)),
            _ => None,
        });
        let (mut ends, first) = (ends.collect::<Vec<_>>(), self.0.len());
        ends.sort_unstable();
        self.0.resize(first + ends.len() + 1, Vec::new());
        for (place, &(_, number)) in ends.iter().enumerate() {
            self.add(number, &[first + place + 1], WHY);
            self.add(first + place, &[first + place + 1], WHY);
        }
        for (number, transaction) in history.iter().enumerate() {
            self.add(
                first + ends.partition_point(|&(at, _)| at < transaction.called_at),
                &[number],
                WHY,
            );
        }
    }

    /// A cycle, if there is one: each node with the reason why the next comes after it.
    fn cycle(&self) -> Option<Vec<(usize, &'static str)>> {
        let mut waits_for = vec![0; self.0.len()];
        self.0.iter().flatten().for_each(|&(to, _)| waits_for[to] += 1);
        let mut free: Vec<_> = (0..self.0.len()).filter(|&node| waits_for[node] == 0).collect();
        while let Some(node) = free.pop() {
            for &(to, _) in &self.0[node] {
                waits_for[to] -= 1;
                free.extend((waits_for[to] == 0).then_some(to));
            }
        }
        // What is left lies on a cycle or behind one. The first few nodes show the earliest, shortest.
        let left = (0..self.0.len()).filter(|&node| waits_for[node] > 0);
        left.filter_map(|start| self.shortest_cycle_through(start)).take(8).min_by_key(Vec::len)
    }

    fn shortest_cycle_through(&self, start: usize) -> Option<Vec<(usize, &'static str)>> {
        let (mut reached_from, mut frontier) =
            (BTreeMap::new(), std::collections::VecDeque::from([start]));
        while !reached_from.contains_key(&start) {
            let node = frontier.pop_front()?;
            for &(to, why) in &self.0[node] {
                reached_from.entry(to).or_insert_with(|| {
                    frontier.push_back(to);
                    (node, why)
                });
            }
        }
        let back = |&(node, _): &(usize, _)| (node != start).then(|| reached_from[&node]);
        let mut cycle: Vec<_> = std::iter::successors(Some(reached_from[&start]), back).collect();
        cycle.reverse();
        Some(cycle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line is a transaction: when it was called, when it committed (or `!` or `?`), and its steps.
    /// `a+1` appends, and `a=12` reads the elements 1 and 2.
    fn check(lines: &[&str]) -> Option<Guarantee> {
        let transaction = |line: &&str| {
            let words: Vec<_> = line.split(' ').collect();
            let time = |word: &str| Duration::from_secs(word.parse().unwrap());
            let step = |word: &&str| match word.split_once('+') {
                Some((key, element)) => Step::Append(key.into(), element.into()),
                None => Step::Read(word[..1].into(), word[2..].chars().map(String::from).collect()),
            };
            let fate = match words[1] {
                "!" => Fate::Failed,
                "?" => Fate::Unknown,
                end => Fate::Committed(time(end)),
            };
            Transaction {
                steps: words[2..].iter().map(step).collect(),
                called_at: time(words[0]),
                fate,
                follows: None,
            }
        };
        check_transactions(&lines.iter().map(transaction).collect::<Vec<_>>())
            .err()
            .map(|it| it.guarantee)
    }

    #[test]
    fn each_anomaly_is_found_and_its_sound_twin_passes() {
        use Guarantee::{ExactlyOnce, Linearizable};
        for (name, wrong, guarantee, sound) in [
            ("a stale read", &["0 1 a+1", "2 3 a="][..], Linearizable, &["0 2 a+1", "1 3 a="][..]),
            (
                "half a transaction",
                &["0 9 a+1 b+2", "1 2 a=1 b="],
                Linearizable,
                &["0 9 a+1 b+2", "1 2 a=1 b=2"],
            ),
            (
                "write skew",
                &["0 9 a= b+1", "0 9 b= a+2"],
                Linearizable,
                &["0 9 a= b+1", "0 9 b=1 a+2"],
            ),
            (
                "a long fork",
                &["0 9 a+1", "0 9 b+2", "1 2 a=1 b=", "1 2 a= b=2"],
                Linearizable,
                &["0 9 a+1", "0 9 b+2", "1 2 a=1 b=", "1 2 a=1 b=2"],
            ),
            (
                "writes in two orders",
                &["0 5 a+1 b+2", "0 5 a+3 b+4", "6 7 a=13 b=42"],
                Linearizable,
                &["0 5 a+1 b+2", "0 5 a+3 b+4", "6 7 a=31 b=42"],
            ),
            (
                "a read of the future",
                &["0 1 a=1", "2 ? a+1"],
                Linearizable,
                &["0 ? a+1", "2 3 a=", "4 5 a=1"],
            ),
            ("a failed write", &["0 ! a+1", "2 3 a=1"], ExactlyOnce, &["0 ! a+1", "2 3 a="]),
            ("a repeat", &["0 ? a+1", "2 3 a=11"], ExactlyOnce, &["0 ? a+1", "2 3 a=1"]),
            ("its own write missed", &["0 1 a+1 a="], Linearizable, &["0 1 a= a+1 a=1"]),
            (
                "a fork",
                &["0 9 a+1", "0 9 a+2", "1 2 a=1", "1 2 a=2"],
                Linearizable,
                &["0 9 a+1", "0 9 a+2", "1 2 a=1"],
            ),
        ] {
            assert_eq!((check(wrong), check(sound)), (Some(guarantee), None), "{name}");
        }
    }
}
