package policy

import (
	"fmt"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// These follow the job's title in a notice.

func warning(action wire.Action, config Config) string {
	if config.DryRun {
		return fmt.Sprintf("would be %s in %s, but the hang policy is a dry run.", participle(action), config.After)
	}
	return fmt.Sprintf("will be %s in %s unless it moves again.", participle(action), config.After)
}

func ending(action wire.Action, state wire.ActionState, detail string) string {
	switch state {
	case wire.ActionDone:
		return fmt.Sprintf("has been %s by the hang policy.", participle(action))
	case wire.ActionDryRun:
		return fmt.Sprintf("would have been %s now, but the hang policy is a dry run.", participle(action))
	case wire.ActionFailed:
		return fmt.Sprintf("could not be %s: %s.", participle(action), detail)
	default:
		return fmt.Sprintf("will not be %s: %s.", participle(action), detail)
	}
}

func participle(action wire.Action) string {
	if action == wire.Requeue {
		return "requeued"
	}
	return "cancelled"
}
