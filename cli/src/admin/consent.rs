//! Shows what a command is about to do, and asks before it does.

use std::io;

use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::AdminError;
use super::api::{Answer, Api, Target};
use crate::terminal;

#[derive(clap::Args)]
pub struct Consent {
    #[command(flatten)]
    pub target: Target,
    /// Go ahead without asking
    #[arg(short, long)]
    yes: bool,
    /// Stop after the plan
    #[arg(long)]
    dry_run: bool,
    /// Print the outcome as one JSON object
    #[arg(long)]
    pub json: bool,
}

impl Consent {
    /// Tries `request` as a dry run, and shows the plan. Gives that if the command is to go on,
    /// and leaves the request ready to be sent in earnest.
    pub fn preview<T: DeserializeOwned>(
        &self,
        api: Api,
        route: &str,
        request: &mut Json,
        describe: impl FnOnce(&T) -> String,
    ) -> Result<Option<Answer<T>>, AdminError> {
        request["dry_run"] = true.into();
        let plan: Answer<T> = api.post(route, request)?;
        request["dry_run"] = false.into();
        if self.dry_run {
            return plan.print(self.json, |plan| describe(&plan)).map(|()| None);
        }
        if self.json {
            terminal::tell(describe(&plan.value));
        } else {
            terminal::print(describe(&plan.value))?;
        }
        Ok(Some(plan))
    }

    /// The end of the input is a no, so that a script changes nothing by accident.
    pub fn ask(&self) -> Result<(), AdminError> {
        if self.yes {
            return Ok(());
        }
        terminal::tell("Go ahead? [y/N]");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).map_err(AdminError::Answer)?;
        if matches!(&*answer.trim().to_lowercase(), "y" | "yes") { Ok(()) } else { Err(AdminError::Declined) }
    }
}
