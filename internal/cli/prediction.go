package cli

import (
	"cmp"
	"slices"
	"time"

	"github.com/trueup-dev/trueup/internal/agent"
	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/report"
	"github.com/trueup-dev/trueup/internal/sync"
)

// plannedAction is what would become of an object.
type plannedAction string

const (
	toCreate  plannedAction = "create"
	toUpdate  plannedAction = "update"
	toReplace plannedAction = "replace"
	toAdopt   plannedAction = "adopt"
	toRepair  plannedAction = "repair"
	toDelete  plannedAction = "delete"
	toRelease plannedAction = "release"
	held      plannedAction = "hold"
	conflict  plannedAction = "conflict"
	unchanged plannedAction = "keep"
)

// prediction is the JSON of `trueup diff`.
type prediction struct {
	// Revisions are by source.
	Revisions map[string]string `json:"revisions"`
	// Syncs are those with something to say.
	Syncs []syncPrediction `json:"syncs"`
}

type syncPrediction struct {
	Sync    string             `json:"sync"`
	Path    string             `json:"path,omitempty"`
	Paused  string             `json:"paused,omitempty"`
	Objects []objectPrediction `json:"objects,omitempty"`
	// Held is why nothing would be applied.
	Held   string   `json:"held,omitempty"`
	Errors []string `json:"errors,omitempty"`
}

type objectPrediction struct {
	Object object.ID     `json:"object"`
	File   string        `json:"file,omitempty"`
	Action plannedAction `json:"action"`
	Reason string        `json:"reason,omitempty"`
	Paused string        `json:"paused,omitempty"`
	// Git has the changes that come from Git, and Drift those made in the cluster.
	Git   []gitChange  `json:"git,omitempty"`
	Drift []fieldDrift `json:"drift,omitempty"`
}

type gitChange struct {
	Field string     `json:"field"`
	Type  drift.Type `json:"type"`
	From  value      `json:"from,omitempty"`
	To    value      `json:"to,omitempty"`
}

type fieldDrift struct {
	Field     string           `json:"field,omitempty"`
	Type      drift.Type       `json:"type"`
	Manager   string           `json:"manager"`
	Situation policy.Situation `json:"situation"`
	Action    policy.Action    `json:"action"`
	Rule      string           `json:"rule,omitempty"`
	Since     time.Time        `json:"since,omitzero"`
	// Cause and Consequence are worded as in events.
	Cause       string `json:"cause"`
	Consequence string `json:"consequence"`

	// Only explain fills these in: what was typed into a cluster must not end up in a pull request.
	Git    value `json:"git,omitempty"`
	Live   value `json:"live,omitempty"`
	Atomic bool  `json:"atomic,omitempty"`
}

func predictSync(outlook agent.SyncPreview) syncPrediction {
	p := syncPrediction{Sync: outlook.Sync, Path: outlook.Dir, Paused: outlook.Pause, Errors: outlook.Problems}
	for _, forecast := range outlook.Objects {
		if o := predictObject(forecast, outlook.Sync, false); o.Action != unchanged || len(o.Drift) > 0 {
			p.Objects = append(p.Objects, o)
		}
	}
	for _, id := range outlook.Pruned {
		p.Objects = append(p.Objects, objectPrediction{Object: id, Action: toDelete})
	}
	for _, released := range outlook.Released {
		p.Objects = append(p.Objects, objectPrediction{Object: released.ID, Action: toRelease, Reason: "it has left Git, and stays unmanaged: " + released.Why})
	}
	holds := 0
	for _, entry := range outlook.Inventory.ListSorted() {
		if reason := describeHolds(entry); reason != "" {
			p.Objects, holds = append(p.Objects, objectPrediction{Object: entry.ID, Action: held, Reason: reason}), holds+1
		}
	}
	for i, o := range p.Objects {
		if p.Paused == "" {
			p.Objects[i].Paused = outlook.Waits(o.Object)
		}
	}
	if outlook.Inventory.Status.State == inventory.Held && holds == 0 {
		p.Held = outlook.Inventory.Status.Message
	}
	return p
}

// describeHolds returns "" for an entry that is not held.
func describeHolds(entry *inventory.Entry) string {
	switch holds := entry.GetHolds(); {
	case len(holds) == 0:
		return ""
	case entry.Removal == nil:
		return "not applied until approved: " + holds.String()
	default:
		return "not deleted until approved: " + holds.String()
	}
}

// predictObject takes all for explain, which also shows what is ignored, and values.
func predictObject(forecast sync.ObjectPreview, syncName string, all bool) objectPrediction {
	id := forecast.Desired.ID
	o := objectPrediction{Object: id, File: forecast.Desired.File, Action: getPlannedAction(forecast, syncName)}
	if from := forecast.Live.Sync; o.Action == toUpdate && from != syncName && from != "" {
		o.Reason = "it moves here from the sync " + from
	}
	for _, edit := range forecast.Edits {
		o.Git = append(o.Git, gitChange{edit.Path.String(), edit.Type, newDisplayValue(forecast.Sensitive, edit.Old), newDisplayValue(forecast.Sensitive, edit.New)})
	}
	for _, f := range forecast.Findings {
		d := fieldDrift{
			Field: f.Path.String(), Type: f.Type, Manager: f.Manager, Situation: f.Situation, Action: f.Action, Rule: f.Rule,
			Cause: report.DescribeCause(id, f), Consequence: report.DescribeConsequence(f),
		}
		if i := slices.IndexFunc(forecast.Standing, func(s inventory.Drift) bool { return s.Path == d.Field && s.Live == f.LiveDigest }); i >= 0 {
			d.Since = forecast.Standing[i].Since
		}
		if all {
			// The agent still owns a value that a mutating webhook put there, which may be a secret.
			d.Git, d.Live, d.Atomic = newDisplayValue(forecast.Sensitive, f.Git), newDisplayValue(forecast.Sensitive || f.OwnedByAgent, f.Live), f.Atomic
		}
		if all || f.Action != policy.Ignore {
			o.Drift = append(o.Drift, d)
		}
	}
	return o
}

func getPlannedAction(forecast sync.ObjectPreview, syncName string) plannedAction {
	has := func(test func(plan.Finding) bool) bool { return slices.ContainsFunc(forecast.Findings, test) }
	unseen := forecast.Change == sync.Updated && forecast.Live.UID == ""
	switch {
	case forecast.Change == sync.Created:
		return toCreate
	case forecast.Change == sync.Replaced:
		return toReplace
	case forecast.Change == sync.Adopted:
		return toAdopt
	case len(forecast.Edits) > 0, unseen, forecast.Change == sync.Updated && forecast.Live.Sync != syncName:
		return toUpdate
	case has(func(f plan.Finding) bool { return f.Action == policy.Fail }):
		return conflict
	case has(func(f plan.Finding) bool { return f.Action == policy.Overwrite }):
		return toRepair
	}
	return unchanged
}

// Exit codes of diff, as kubectl's.
const (
	diffFound  = 1
	diffFailed = 2
)

func (p prediction) exitCode() (code exitCodeError) {
	for _, s := range p.Syncs {
		if len(s.Errors) > 0 {
			return diffFailed
		}
		if s.Held != "" || slices.ContainsFunc(s.Objects, func(o objectPrediction) bool { return o.Action != unchanged }) {
			code = cmp.Or(code, diffFound)
		}
	}
	return code
}
