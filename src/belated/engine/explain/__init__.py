"""Why a row got its answer. It only ever asks the learner, so it serves every one."""
