//! Sets one run up. All that could be wrong with the job is found before any output is touched.

use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;

use super::checkpoint::Checkpoint;
use super::layout::{Blueprint, Layout};
use super::pipeline::Feed;
use super::resume::{Decision, Ends, Start, catch_up};
use super::running::Running;
use super::settle::Settler;
use super::work::Plan;
use super::{Ending, Handle, Job, Paths, Summary};
use crate::dirty::{DirtyManager, Run};
use crate::error::{Error, Result};
use crate::reader::{Reader, Throttle};
use crate::record::fold;
use crate::state::StateDir;
use crate::writer::{Discard, Output};

pub(crate) fn run(job: &Job, start: Start, handle: &Handle) -> Result<Summary> {
    match (try_run(job, start, handle), handle.signal()) {
        (Err(_), Some(signal)) if handle.manager.get().is_none() => {
            Ok(Summary::new(&job.name, Ending::Interrupted(signal)))
        }
        (ended, _) => ended,
    }
}

fn try_run(job: &Job, start: Start, handle: &Handle) -> Result<Summary> {
    let (mut reader, writer, collectors) = (job.reader.clone()?, job.writer.clone()?, job.dirty.select()?);
    if start == Start::DryRun {
        reader.only_look();
    }
    let (ends, watch) = (Ends { inputs: reader.inputs()?, reader, writer }, &handle.watch);
    Paths::with_inputs(job, &ends.inputs).check()?;
    ends.check_output(job)?;
    #[cfg(feature = "kafka")]
    super::topics::check(&ends.reader, &ends.writer, &collectors)?;
    let state = (start != Start::DryRun).then(|| StateDir::lock(&job.state_dir)).transpose()?;
    let (fingerprint, run) = (ends.fingerprint(job)?, job.new_run());
    let (mut checkpoint, is_resumed) = match ends.decide(job, start, &fingerprint, watch)? {
        Decision::StartOver => (Checkpoint::new(&run.job_id, fingerprint), false),
        Decision::GoOn(earlier) => (earlier, true),
        Decision::Done(done) => {
            tracing::info!("this input was finished by an earlier run, so there is nothing to do");
            return Ok(Summary {
                job_id: done.job_id,
                counts: done.progress.counts,
                ..Summary::new(&job.name, Ending::Finished)
            });
        }
    };
    if is_resumed && matches!(ends.writer.output(), Some(Output::Stdout | Output::Device(_))) {
        tracing::warn!(
            "a pipe can't be rewound: after a kill, the records since the last checkpoint are written again"
        );
    }

    let sizes = ends.inputs.iter().filter_map(|input| input.stamp).map(|stamp| stamp.len);
    handle.total_bytes.store(sizes.sum(), SeqCst);
    let mut reader = ends.reader.open(&ends.inputs, &job.declared(), watch)?;
    if let Some(header) = reader.header() {
        let found: HashSet<String> = header.iter().map(|name| fold(name)).collect();
        if let Some(lacking) = job.columns.iter().find(|column| !found.contains(&fold(&column.name))) {
            return Err(Error::config(format!(
                "the input has no column \"{}\", which is declared",
                lacking.name
            )));
        }
    }
    let mut writer = ends.writer.open(ends.reader.is_stream(), watch)?;
    writer.resume_after(checkpoint.output_bytes, checkpoint.output_crc32)?;
    if start == Start::DryRun {
        writer = Box::new(Discard::for_dry_run(writer, &ends.writer.name()));
    }
    let has_group = ends.reader.has_group();
    let is_tracked = !has_group && catch_up(&mut checkpoint, &mut *writer, &ends.writer)?;
    let progress = checkpoint.progress.clone();
    progress.position.as_ref().map_or(Ok(()), |position| reader.resume_after(position))?;
    let blueprint = |table| Blueprint::new(job.declared(), job.is_projected, &ends.writer, table);
    if !ends.writer.may_change_its_table() || is_resumed {
        blueprint(writer.table()).early(progress.columns.as_deref(), reader.header())?;
    }

    let run = Run {
        job_id: checkpoint.job_id.clone(),
        before: progress.counts,
        consecutive: progress.consecutive,
        carryover: progress.carryover.clone(),
        may_repeat: is_resumed || has_group,
        ..run
    };
    let state_dir = state.as_ref().filter(|_| !has_group).map(|_| job.state_dir.as_path());
    let manager = handle.adopt(DirtyManager::start(&job.dirty, collectors, run, state)?);
    // No checkpoint may outlive the output that it covers, and none may exist until the output is prepared.
    state_dir.filter(|_| !is_resumed).map_or(Ok(()), Checkpoint::remove)?;
    writer.prepare(!is_resumed || ends.writer.is_atomic() && progress.position.is_none())?;
    let blueprint = blueprint(writer.table());
    let layout = blueprint.early(progress.columns.as_deref(), reader.header())?;
    let (with_offsets, are_instants) = match_kinds(&mut *reader, layout.as_deref())?;
    let plan = Plan::new(job, manager.run.clone(), &ends.writer);
    let progress = super::checkpoint::Progress { with_offsets, ..progress };
    let settler = Settler {
        manager,
        writer,
        plan,
        progress,
        are_instants,
        has_begun: false,
        is_tracked,
        #[cfg(feature = "kafka")]
        group: reader.member().map(|member| super::group::Group {
            member: handle.member.get_or_init(|| member.clone()).clone(),
            limits: job.dirty.limits.clone(),
            trusts_spool: job.dirty.is_spool_durable,
        }),
    };
    let feed = Feed { reader, throttle: Throttle::new(ends.reader.rate, watch), blueprint, layout };
    let is_dry = start == Start::DryRun;
    let running = Running { job, ends: &ends, handle, settler, checkpoint, state_dir, is_dry };
    Ok(Summary::of(manager, running.run(feed)))
}

/// Sees to it that what one table gives means the same in the other. Returns the columns that come with
/// offsets, and whether all of the target's `TIMESTAMP`s do.
fn match_kinds(reader: &mut dyn Reader, layout: Option<&Layout>) -> Result<(Vec<String>, bool)> {
    let Some(Layout { shape, table: Some((_, to)) }) = layout else { return Ok((Vec::new(), false)) };
    let pairs = || shape.names.iter().zip(&to.columns);
    if let Some((name, _)) =
        pairs().find(|(name, column)| reader.binary_columns().contains(name) && !column.is_binary())
    {
        return Err(Error::config(format!(
            "the column \"{name}\" is binary in the source and not in {}; convert it in reader.query",
            to.name
        )));
    }
    let instants: Vec<&String> =
        pairs().filter(|(_, column)| column.data_type == "timestamp").map(|(name, _)| name).collect();
    Ok((instants.iter().copied().cloned().collect(), reader.give_offsets(&instants)))
}
