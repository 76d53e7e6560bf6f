//! Draws rollouts, and the plans to promote or abort them, for the terminal.

use crate::api::text::printable;
use crate::cli::output::{age, table_of};
use crate::fleet::rollout::report::{
    Abort, AbortAction, AbortStep, ObjectStatus, Phase, Promoted, Promotion, RolloutStatus,
    Rollouts, StageStatus, Wait,
};

fn line(text: &str) -> String {
    printable(text) + "\n"
}

fn or_dash(text: String) -> String {
    if text.is_empty() {
        "-".to_owned()
    } else {
        text
    }
}

/// A table after an empty line and its caption, or nothing if it has no rows.
fn section(caption: &str, heading: &[&str], rows: Vec<Vec<String>>) -> String {
    match rows.is_empty() {
        true => String::new(),
        false => format!("\n{caption}{}", table_of(heading, rows)),
    }
}

pub(super) fn title(rollout: &RolloutStatus) -> String {
    match &rollout.namespace {
        Some(namespace) => format!("rollout in namespace {namespace}"),
        None => "rollout of cluster-scoped objects".to_owned(),
    }
}

pub(super) fn status(found: &Rollouts) -> String {
    let drawn: Vec<String> = found.rollouts.iter().map(rollout).collect();
    let drawn = if drawn.is_empty() {
        line("No rollout waits.")
    } else {
        drawn.join("\n")
    };
    drawn + &elsewhere(found)
}

pub(super) fn elsewhere(found: &Rollouts) -> String {
    let hint = |scope: &String| {
        let context = scope
            .strip_prefix('/')
            .filter(|it| !it.is_empty())
            .unwrap_or(crate::config::FLEET_CONTEXT);
        line(&format!(
            "Another fleet has a rollout of yours; see it with --context {context}."
        ))
    };
    found.elsewhere.iter().map(hint).collect()
}

fn rollout(rollout: &RolloutStatus) -> String {
    let phase = match rollout.phase {
        Phase::Soaking => "is soaking",
        Phase::Progressing => "is in progress",
        Phase::NeedsApproval => "needs approval (`kubemeld rollout promote`)",
        Phase::Stopped => "has stopped",
    };
    let starter = rollout
        .started_by
        .as_deref()
        .unwrap_or("the proxy's own user");
    let head = format!(
        "The {} {phase}. It was started by {starter}, {} ago.",
        title(rollout),
        age(rollout.age_seconds)
    );
    let hidden = match rollout.hidden_objects {
        0 => String::new(),
        count => line(&format!("Objects that you may not read: {count}.")),
    };
    let stages = rollout.stages.iter().map(stage).collect();
    line(&head)
        + &section(
            "",
            &["STAGE", "MEMBERS", "APPROVAL", "SOAK", "STATE"],
            stages,
        )
        + &objects("", &rollout.objects)
        + &hidden
        + &waits("It waits for:\n", &rollout.waits_for)
}

fn stage(stage: &StageStatus) -> Vec<String> {
    let state = match stage.waiting.len() {
        0 => "written".to_owned(),
        count if count == stage.members.len() => "waiting".to_owned(),
        _ => format!("waiting on {}", stage.waiting.join(",")),
    };
    vec![
        stage.stage.to_string(),
        stage.members.join(","),
        if stage.approval { "needed" } else { "-" }.to_owned(),
        or_dash(
            Some(stage.soak_seconds)
                .filter(|it| *it > 0)
                .map(age)
                .unwrap_or_default(),
        ),
        state,
    ]
}

fn objects(caption: &str, objects: &[ObjectStatus]) -> String {
    let row = |it: &ObjectStatus| {
        let runs = it
            .writes
            .chunk_by(|one, other| one == other)
            .map(|run| match run {
                [verb] => verb.clone(),
                _ => format!("{} x{}", run[0], run.len()),
            });
        let writes: Vec<String> = runs.collect();
        vec![
            it.object.to_string(),
            writes.join(","),
            or_dash(it.users.join(",")),
            or_dash(it.waiting.join(",")),
        ]
    };
    section(
        caption,
        &["OBJECT", "WRITES", "BY", "NOT YET ON"],
        objects.iter().map(row).collect(),
    )
}

fn waits(caption: &str, waits: &[Wait]) -> String {
    let row = |wait: &Wait| {
        let left = wait
            .soak_left_seconds
            .map(|it| format!(" ({} left)", age(it)));
        vec![
            or_dash(wait.member.clone().unwrap_or_default()),
            or_dash(
                wait.object
                    .as_ref()
                    .map(ToString::to_string)
                    .unwrap_or_default(),
            ),
            wait.reason.clone() + &left.unwrap_or_default(),
        ]
    };
    section(
        caption,
        &["MEMBER", "OBJECT", "REASON"],
        waits.iter().map(row).collect(),
    )
}

fn warnings<'a>(warnings: impl IntoIterator<Item = &'a String>) -> String {
    warnings
        .into_iter()
        .map(|it| line(&format!("Warning: {it}.")))
        .collect()
}

pub(super) fn promotion(title: &str, plan: &Promotion) -> String {
    if plan.members.is_empty() {
        return line(&format!("The {title} has no gate left to pass."));
    }
    line(&format!(
        "Promote the {title} to {}.",
        plan.members.join(", ")
    )) + &objects("", &plan.objects)
        + &waits("It then goes there in spite of:\n", &plan.skips)
        + "\n"
        + &warnings(&plan.warnings)
}

pub(super) fn promoted(promoted: &Promoted) -> String {
    let members = promoted.members.join(", ");
    match promoted.waiting.join(", ").as_str() {
        _ if members.is_empty() => String::new(),
        "" => line(&format!("Promoted to {members}.")),
        waiting => {
            line(&format!(
                "Approved for {members}, but not yet written to {waiting}; see `kubemeld rollout status`."
            )) + &waits("", &promoted.waits_for)
        }
    }
}

pub(super) fn abort_plan(title: &str, plan: &Abort) -> String {
    let row = |step: &AbortStep| {
        let action = match step.action {
            AbortAction::Revert => "revert",
            AbortAction::Delete => "delete",
            AbortAction::Recreate => "create again",
            AbortAction::Leave => "leave",
        };
        let takes: Vec<String> = step.takes.iter().map(ToString::to_string).collect();
        let takes = (!takes.is_empty()).then(|| format!("its deletion takes {}", takes.join(", ")));
        let notes: Vec<String> = step.note.iter().cloned().chain(takes).collect();
        vec![
            step.member.clone(),
            action.to_owned(),
            step.object.to_string(),
            notes.join("; "),
        ]
    };
    line(&format!("Abort the {title}."))
        + &objects("Drop these writes:\n", &plan.dropped)
        + &section(
            "Put back:\n",
            &["MEMBER", "ACTION", "OBJECT", "NOTE"],
            plan.steps.iter().map(row).collect(),
        )
        + "\n"
        + &warnings(&plan.warnings)
}

pub(super) fn aborted(plan: &Abort, done: &Abort) -> String {
    let (left, made): (Vec<_>, Vec<_>) = done
        .steps
        .iter()
        .partition(|it| it.action == AbortAction::Leave);
    let counts = format!(
        "Aborted: {} steps taken back, {} copies left.",
        made.len(),
        left.len()
    );
    let left = left
        .iter()
        .map(|it| line(&format!("left {} on {}", it.object, it.member)));
    warnings(
        done.warnings
            .iter()
            .filter(|it| !plan.warnings.contains(it)),
    ) + &left.collect::<String>()
        + &line(&counts)
}
