package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/sync"
)

// describeFinding reads "FIELD: who did what; what came of it (rule, origin)".
func describeFinding(id object.ID, f plan.Finding, origin string) string {
	switch {
	case f.Type == drift.Deleted && f.Pause != "":
		return fmt.Sprintf("it does not exist; not created, as %s (%s)", f.Pause, origin)
	case f.Type == drift.Deleted:
		return fmt.Sprintf("%s; %s (%s)", DescribeCause(id, f), DescribeConsequence(f), origin)
	case len(f.Path) == 0:
		return fmt.Sprintf("Git has changed the object; not applied, as %s (%s)", f.Pause, origin)
	}
	return fmt.Sprintf("%s: %s; %s (%s, %s)", f.Path, DescribeCause(id, f), DescribeConsequence(f), f.Rule, origin)
}

// DescribeCause says who did what to a field. It shows only values of a sort that holds no secret.
func DescribeCause(id object.ID, f plan.Finding) string {
	if f.Type == drift.Deleted {
		return "the object was deleted"
	}
	if f.Situation == policy.OnCreate && f.Type == drift.Removed {
		return "the existing object lacks it"
	}
	return f.Manager + " " + describeChange(id, f)
}

// DescribeSuspension says what is suspended, until when and why.
func DescribeSuspension(s inventory.Suspension) string {
	text := s.Subject() + " is suspended"
	if !s.Until.IsZero() {
		text += " until " + s.Until.UTC().Format(time.RFC3339)
	}
	if s.Reason != "" {
		text += ": " + s.Reason
	}
	return text
}

func describeChange(id object.ID, f plan.Finding) string {
	git, showGit := formatValue(id, f.Path, f.Git)
	live, showLive := formatValue(id, f.Path, f.Live)
	showGit, showLive = showGit && !f.Sensitive, showLive && !f.Sensitive
	switch {
	case (f.ChangedInGit || f.Situation == policy.OnCreate && f.Pause != "") && showGit && showLive:
		return fmt.Sprintf("set %s, where Git has %s", live, git)
	case f.Situation == policy.OnCreate && f.Pause != "":
		return "set another value than Git's"
	case f.Situation == policy.OnCreate && showGit && showLive:
		return fmt.Sprintf("had set %s before adoption, where Git has %s", live, git)
	case f.Situation == policy.OnCreate:
		return "had set another value before adoption"
	case f.Type == drift.Removed:
		return "removed it"
	case f.Type == drift.Added && f.GitDigest != object.Absent:
		return "added entries to it"
	case f.Type == drift.Added && showLive:
		return "added it as " + live
	case f.Type == drift.Added:
		return "added it"
	case showGit && showLive:
		return fmt.Sprintf("changed %s to %s", git, live)
	default:
		return "changed it"
	}
}

// formatValue returns the text of a value, if it is of a sort that holds no secret.
func formatValue(id object.ID, path field.Path, value any) (string, bool) {
	if id.GroupKind() == object.Secret {
		return "", false
	}
	switch value.(type) {
	case bool, int64, float64:
		return fmt.Sprint(value), true
	case string:
		inContainer := len(path) >= 3 && strings.HasSuffix(strings.ToLower(path[len(path)-3].Name), "containers")
		return fmt.Sprint(value), inContainer && path.Last().Name == "image"
	}
	return "", false
}

// DescribeConsequence says what comes of a difference.
func DescribeConsequence(f plan.Finding) string {
	var text string
	switch {
	case f.Action == policy.Detect:
		return fmt.Sprintf("left, as %s; the action would be %s", f.Pause, f.PendingAction)
	case f.Type == drift.Deleted:
		return "created again"
	case f.Action == policy.Ignore && f.Inherited:
		return "left, as it dates from an earlier tool"
	case f.Action == policy.Ignore:
		return "ignored"
	case f.Action == policy.Fail && f.Override == plan.OverrideExtendedAndChanged:
		return fmt.Sprintf("%s, so the object is not written until the two match or a rule sets onAdded to overwrite", f.Override)
	case f.Override == plan.OverrideWriteBlocked:
		return fmt.Sprintf("it stands while %s, and is overwritten after", f.Override)
	case f.Action == policy.Fail && f.Type == drift.Added:
		return "the object is not written until the field is removed or added to Git, or a rule sets onAdded to overwrite or preserve"
	case f.Action == policy.Fail:
		return fmt.Sprintf("the object is not written until the field matches Git or a rule sets %s to overwrite or preserve", f.Situation)
	case f.Action == policy.Preserve && f.Type == drift.Removed:
		return "left out" + describeExpiry(f.Until)
	case f.Action == policy.Preserve:
		return "kept" + describeExpiry(f.Until)
	case f.Type == drift.Added:
		text = "removed"
	case f.Type == drift.Removed:
		text = "restored"
	default:
		text = "overwritten"
	}
	if f.Override != "" {
		text += ", as " + string(f.Override)
	}
	return text
}

func describeExpiry(until policy.Until) string {
	switch {
	case until.GitChanges:
		return " until Git changes it"
	case until.After > 0:
		return " for " + formatDuration(until.After)
	default:
		return ""
	}
}

// formatDuration writes 2h as "2h", not "2h0m0s".
func formatDuration(d time.Duration) string {
	text := d.String()
	for _, idle := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, idle) {
			text = text[:len(text)-2]
		}
	}
	return text
}

func describeRepeatedOverwrite(fight sync.Fight, origin string) string {
	if fight.Finding.Type == drift.Deleted {
		return fmt.Sprintf("the object was deleted %d times in a row; the next creation waits %s. Stop what deletes it, or take it out of Git (%s)",
			fight.Count, formatDuration(fight.Delay), origin)
	}
	return fmt.Sprintf("%s: %s has %s it %d times in a row; the next overwrite waits %s. Stop that, or add a rule that preserves or ignores the field (%s)",
		fight.Finding.Path, fight.Finding.Manager, fight.Finding.Type, fight.Count, formatDuration(fight.Delay), origin)
}

func describeAdoption(adoption plan.Adoption, syncName, origin string) string {
	message := fmt.Sprintf("the sync %s took charge of the existing object (%s)", syncName, origin)
	if len(adoption.Inherited) == 0 {
		return message
	}
	paths := make([]string, len(adoption.Inherited))
	for i, path := range adoption.Inherited {
		paths[i] = path.String()
	}
	return fmt.Sprintf("%s; these fields are not in Git, and stay: %s", message, sync.JoinTruncated(paths, 10))
}

func describeHold(p Reconcile) string {
	var parts []string
	for _, hold := range ListHolds(p.Inventory) {
		parts = append(parts, hold.Describe(6))
	}
	what := strings.Join(parts, "; ")
	if len(parts) == 0 {
		what = p.Inventory.Status.Message
	}
	return fmt.Sprintf("%s. To go ahead: %s", what, p.ApproveCommand)
}

// Hold is the objects whose deletion or write waits for approval for the same reasons.
type Hold struct {
	// Reason is for people, and Reasons for programs.
	Reason  string                 `json:"reason"`
	Reasons []inventory.HoldReason `json:"reasons"`
	// IsWrite is whether a replacement, a scale-down or a Job's creation is held, rather than a deletion.
	IsWrite bool     `json:"write,omitempty"`
	Objects []string `json:"objects"`
}

// Describe names at most maxObjects of the objects, and says why they are held.
func (h Hold) Describe(maxObjects int) string {
	action := "deleted"
	if h.IsWrite {
		action = "applied"
	}
	return fmt.Sprintf("not %s: %s: %s", action, sync.JoinTruncated(h.Objects, maxObjects), h.Reason)
}

// ListHolds returns what an inventory holds back, by reason.
func ListHolds(inv inventory.Inventory) []Hold {
	var holds []Hold
	for _, entry := range inv.ListSorted() {
		if len(entry.GetHolds()) == 0 {
			continue
		}
		hold := Hold{Reason: entry.GetHolds().String(), IsWrite: entry.Removal == nil}
		i := slices.IndexFunc(holds, func(h Hold) bool { return h.Reason == hold.Reason && h.IsWrite == hold.IsWrite })
		if i < 0 {
			for _, held := range entry.GetHolds() {
				hold.Reasons = append(hold.Reasons, held.Reason)
			}
			i, holds = len(holds), append(holds, hold)
		}
		holds[i].Objects = append(holds[i].Objects, entry.String())
	}
	return holds
}

// FormatCount reads like "1 object" or "2 objects".
func FormatCount(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
