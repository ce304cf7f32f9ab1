//! A model's operator graph: `id,op,out_bytes,inputs`, in topological order, with spaces between inputs.
//!
//! A row's buffer is allocated just before its operator and freed after all its consumers, if it has
//! any. That free precedes the alloc of every operator that follows all those consumers.

use std::collections::HashMap;
use std::path::Path;

use graphmem::plan::{NodeId, Plan};

use crate::plan_support::Builder;

struct Operator {
    bytes: u64,
    inputs: Vec<usize>,
}

fn read(path: &Path) -> Vec<Operator> {
    let (mut rows, mut operators) = (HashMap::new(), Vec::new());
    for record in csv::Reader::from_path(path).unwrap().records() {
        let record = record.unwrap();
        let mut inputs = Vec::from_iter(record[3].split_whitespace().map(|id| rows[id]));
        inputs.sort_unstable();
        inputs.dedup();
        rows.insert(record[0].to_owned(), operators.len());
        operators.push(Operator { bytes: record[2].parse().unwrap(), inputs });
    }
    operators
}

pub(crate) fn plan(path: &Path, scale: u64) -> Plan {
    let (operators, mut graph) = (read(path), Builder::new());
    let (mut allocs, mut works): (Vec<NodeId>, Vec<NodeId>) = (Vec::new(), Vec::new());
    // Each free so far, with the work that it follows.
    let mut frees: Vec<(NodeId, Vec<NodeId>)> = Vec::new();
    for (row, Operator { bytes, inputs }) in operators.iter().enumerate() {
        let mut deps = Vec::from_iter(inputs.iter().map(|&input| works[input]));
        let follows = |work: &NodeId| {
            deps.iter().any(|dep| dep == work || graph.plan.precedes(*work, *dep).unwrap())
        };
        let passed = frees.iter().filter(|(_, consumers)| consumers.iter().all(follows));
        deps.extend(Vec::from_iter(passed.map(|(free, _)| *free)));
        allocs.push(graph.alloc(&deps, bytes * scale).node);
        works.push(graph.plan.add_work(&[allocs[row]]).unwrap());
        for &input in inputs {
            let consumers =
                (0..operators.len()).filter(|&it| operators[it].inputs.contains(&input));
            if let Some(consumers) =
                consumers.map(|it| works.get(it).copied()).collect::<Option<Vec<_>>>()
            {
                frees.push((graph.plan.add_free(&consumers, allocs[input]).unwrap(), consumers));
            }
        }
    }
    graph.plan
}
