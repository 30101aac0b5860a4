// Package report turns outcomes into events, metrics and logs.
package report

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	gosync "sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/sync"
)

// Reporter is safe for concurrent use.
type Reporter struct {
	log     *slog.Logger
	events  *Events
	metrics *Metrics

	mu      gosync.Mutex
	stories map[string]*syncReportState
}

// New returns a reporter that writes to all three.
func New(log *slog.Logger, events *Events, metrics *Metrics) *Reporter {
	return &Reporter{log: log, events: events, metrics: metrics, stories: map[string]*syncReportState{}}
}

// Reconcile is one pass of a sync, as it is reported.
type Reconcile struct {
	sync.Result
	// Revision is that of the render in force; FailedRevision, of a later one that failed.
	Revision, FailedRevision string
	// Fresh is whether the pass follows a render.
	Fresh bool
	// ApproveCommand is the command that releases this sync's hold.
	ApproveCommand string
	// Suspensions are those that the pass kept to.
	Suspensions []inventory.Suspension
}

// maxFindingEvents is how many fields of one object get an event each in one pass.
const maxFindingEvents = 50

// ReportReconcile reports all that a pass did.
func (r *Reporter) ReportReconcile(p Reconcile) {
	r.metrics.observeReconcile(p.Result, p.Suspensions)
	r.log.Debug("pass", "sync", p.Inventory.Sync, "status", p.Inventory.Status.State)
	for _, outcome := range p.Outcomes {
		r.reportOutcome(p, outcome)
	}
	s := r.getSyncState(p)
	r.reportPruning(p, s)
	r.reportSuspensions(p)
	r.reportStatus(p, s)
	s.begun = true
}

// emitEvent sends an event and logs it.
func (r *Reporter) emitEvent(about object.Reference, why reason, message string, attrs ...slog.Attr) {
	r.events.send(about, why, message)
	r.logEvent(why, message, attrs...)
}

func (r *Reporter) logEvent(why reason, message string, attrs ...slog.Attr) {
	level := slog.LevelInfo
	switch {
	case why == syncFailed, why == configRejected:
		level = slog.LevelError
	case why.eventType() == corev1.EventTypeWarning:
		level = slog.LevelWarn
	}
	r.log.LogAttrs(context.Background(), level, string(why), append(attrs, slog.String("message", message))...)
}

func (r *Reporter) reportOutcome(p Reconcile, o sync.Outcome) {
	attrs := []slog.Attr{slog.String("sync", p.Inventory.Sync), slog.String("object", o.Object.ID.String())}
	origin := fmt.Sprintf("%s at %s", o.File, AbbreviateRevision(p.Revision))
	if o.Change != "" && o.Change != sync.Adopted {
		r.log.LogAttrs(context.Background(), slog.LevelInfo, string(o.Change), attrs...)
	}
	for _, warning := range o.Warnings {
		r.log.LogAttrs(context.Background(), slog.LevelWarn, "warning", append(attrs, slog.String("file", o.File), slog.String("message", warning))...)
	}
	if o.Adoption != nil {
		r.emitEvent(o.Object, adopted, describeAdoption(*o.Adoption, p.Inventory.Sync, origin), attrs...)
	}

	untold := map[reason][]string{}
	for i, f := range o.Findings {
		if why := getActionReason(f.Action); o.Object.UID == "" && why == driftDetected {
			// Its namespace may not exist either.
			r.emitEvent(p.Reference, why, fmt.Sprintf("%s: %s", o.Object.ID, describeFinding(o.Object.ID, f, origin)), attrs...)
		} else if i < maxFindingEvents {
			r.emitEvent(o.Object, why, describeFinding(o.Object.ID, f, origin), attrs...)
		} else {
			untold[why] = append(untold[why], fmt.Sprintf("%s (%s)", f.Path, f.Manager))
		}
	}
	for i, resolved := range o.Resolved {
		if i < maxFindingEvents {
			r.emitEvent(o.Object, driftResolved, fmt.Sprintf("%s: the cluster agrees with Git again (%s)", cmp.Or(resolved.Path, "the object"), origin), attrs...)
		} else {
			untold[driftResolved] = append(untold[driftResolved], resolved.Path)
		}
	}
	for why, fields := range untold {
		r.emitEvent(o.Object, why, fmt.Sprintf("likewise %d more fields: %s (%s)", len(fields), sync.JoinTruncated(fields, 10), origin), attrs...)
	}
	for _, fight := range o.Fights[:min(len(o.Fights), maxFindingEvents)] {
		r.emitEvent(o.Object, driftFight, describeRepeatedOverwrite(fight, origin), attrs...)
	}
}

func getActionReason(action policy.Action) reason {
	switch action {
	case policy.Overwrite:
		return driftOverwritten
	case policy.Fail:
		return driftConflict
	case policy.Detect:
		return driftDetected
	default:
		return driftPreserved
	}
}

func (r *Reporter) reportPruning(p Reconcile, s *syncReportState) {
	name := slog.String("sync", p.Inventory.Sync)
	for _, released := range p.Released {
		r.emitEvent(p.Reference, pruneSkipped, fmt.Sprintf("%s left Git, and stays unmanaged: %s", released.ID, released.Why), name)
	}
	if len(p.Pruned) > 0 {
		names := make([]string, len(p.Pruned))
		for i, id := range p.Pruned {
			names[i] = id.String()
			r.log.Info("deleted", name, slog.String("object", names[i]))
		}
		r.emitEvent(p.Reference, pruned, fmt.Sprintf("deleted what left Git at %s: %s", AbbreviateRevision(p.Revision), sync.JoinTruncated(names, 10)), name)
	}

	status := p.Inventory.Status
	switch {
	case status.Hold == "":
	case status.Hold != p.Before.Hold || status.State == inventory.Held && status.Message != p.Before.Message:
		r.emitEvent(p.Reference, pruneHeld, describeHold(p), name)
	case !s.begun:
		r.logEvent(pruneHeld, describeHold(p), name)
	}
}

// ReportRevision reports a commit that a source has moved to.
func (r *Reporter) ReportRevision(source, revision, subject string, took time.Duration) {
	r.metrics.observeStage("fetch", took)
	r.log.Info("new revision", "source", source, "revision", AbbreviateRevision(revision), "subject", subject)
}

// ReportPoll reports a poll that reached its source. recovered is whether the one before did not.
func (r *Reporter) ReportPoll(source, revision string, recovered bool) {
	r.metrics.observePoll(source, revision)
	if recovered {
		r.log.Info("the source answers again", "source", source)
	}
}

// ReportSourceFailure reports a poll that failed in another way than the one before, or a remote that has gone stale.
func (r *Reporter) ReportSourceFailure(source string, record object.Reference, err error) {
	r.emitEvent(record, syncFailed, err.Error(), slog.String("source", source))
}

// ReportReload reports a changed configuration file. err is why it was not taken.
func (r *Reporter) ReportReload(control object.Reference, err error) {
	r.metrics.configValid.Set(float64(boolToInt(err == nil)))
	if err != nil {
		r.emitEvent(control, configRejected, fmt.Sprintf("%v. The last good configuration stays in force", err))
	} else {
		r.log.Info("the configuration is reloaded")
	}
}

// ReportRestoreFailure reports a sync that cannot start until its source answers.
func (r *Reporter) ReportRestoreFailure(inv inventory.Inventory) {
	inv.Status.State = inventory.Failed
	r.metrics.observeReconcile(sync.Result{Inventory: inv}, nil)
	r.log.Warn("the last good revision cannot be had or verified, so drift is not repaired until a poll succeeds", "sync", inv.Sync)
}

// ReportRender reports the end of one render.
func (r *Reporter) ReportRender(source, dir string, took time.Duration) {
	r.metrics.observeStage("render", took)
	r.log.Debug("rendered", "source", source, "path", dir, "took", took.Round(time.Millisecond))
}

// AbbreviateRevision abbreviates a revision as Git does.
func AbbreviateRevision(revision string) string {
	switch {
	case revision == "":
		return "no revision"
	case strings.Contains(revision, " "):
		// These are words, as for a work tree.
		return revision
	}
	return revision[:min(len(revision), 7)]
}
