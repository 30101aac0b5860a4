package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/report"
	"github.com/trueup-dev/trueup/internal/sync"
)

func newStatusCommand(s *session) *cobra.Command {
	var output format
	var all bool
	command := &cobra.Command{
		Use:   "status [SYNC...]",
		Short: "Show the syncs, with those that need attention first",
		Example: `  # Syncs, health, standing drift and held deletions
  trueup status

  # All about one sync
  trueup status apps-web-prod

  # For a script
  trueup status -o json`,
		ValidArgsFunction: s.completeSyncs,
		RunE: func(command *cobra.Command, names []string) error {
			if err := s.open(command.Context()); err != nil {
				return err
			}
			o, err := s.loadOverview(command.Context())
			if err != nil {
				return err
			}
			for _, name := range names {
				if o.contents.Records[name] == nil {
					return newUnknownSyncError(name, o.contents)
				}
			}
			o.Syncs = slices.DeleteFunc(o.Syncs, func(sync syncOverview) bool { return len(names) > 0 && !slices.Contains(names, sync.Name) })
			s.diagnose(command.Context(), o.Syncs)
			return write(s.out, output, o, func() { statusView{s.out, all || len(names) > 0}.print(o) })
		},
	}
	output.addTo(command)
	s.addNamespaceFlag(command, "the agent")
	command.Flags().BoolVar(&all, "all", false, "leave nothing out, however long it gets")
	return command
}

type statusView struct {
	printer
	all bool
}

func (v statusView) getLimit(usually int) int {
	if v.all {
		return math.MaxInt
	}
	return usually
}

func (v statusView) print(o overview) {
	const maxRows, maxDetails = 30, 10
	v.printHeader(o)
	v.printBlankLine()
	if len(o.Syncs) == 0 {
		v.printParagraph(plain, 0, "There is no sync yet.")
		return
	}
	shown := o.Syncs[:min(len(o.Syncs), v.getLimit(maxRows))]
	rows := make([][]cell, len(shown))
	for i, s := range shown {
		rows[i] = s.buildRow()
	}
	v.printTable("SYNC STATUS HEALTH REVISION OBJECTS DRIFT", rows)
	if rest := o.Syncs[len(shown):]; len(rest) > 0 {
		quiet := len(slices.DeleteFunc(slices.Clone(rest), func(s syncOverview) bool { return !s.isNominal() }))
		v.printParagraph(faint, 0, fmt.Sprintf("and %d more, of which %d need attention; --all lists them", len(rest), len(rest)-quiet))
	}
	for _, s := range shown[:min(len(shown), v.getLimit(maxDetails))] {
		if lines := v.listDetails(s); len(lines) > 0 {
			v.printBlankLine()
			v.printParagraph(bold, 0, s.Name)
			for _, line := range lines {
				v.printParagraph(plain, 2, line)
			}
		}
	}
}

func (v statusView) printHeader(o overview) {
	agent := fmt.Sprintf("The agent %s in %s", o.Agent, o.Namespace)
	switch {
	case o.Running == nil:
		v.printParagraph(yellow, 0, agent+" may or may not be running: you cannot read its Lease.")
	case o.isAgentStopped():
		v.printParagraph(red, 0, agent+" is not running. This is how it left things.")
	default:
		v.printParagraph(plain, 0, agent+" is running.")
	}
	for _, source := range o.Sources {
		if text := fmt.Sprintf("The source %s is at %s", source.Name, report.AbbreviateRevision(source.Revision)); source.Error != "" {
			v.printParagraph(red, 0, text+", and fails: "+source.Error)
		} else {
			v.printParagraph(plain, 0, text+".")
		}
	}
	for _, suspension := range o.Suspensions {
		v.printParagraph(yellow, 0, capitalizeMessage(report.DescribeSuspension(suspension)))
	}
}

func (o syncOverview) buildRow() []cell {
	status := map[inventory.State]style{inventory.Failed: red, inventory.Degraded: red, inventory.Synced: green, inventory.Observing: plain, unconfigured: faint}
	statusTone, special := status[o.Status]
	if !special {
		statusTone = yellow
	}
	revision, drifted := "-", cell{plain, strconv.Itoa(len(o.Drift))}
	if o.Revision != "" {
		revision = report.AbbreviateRevision(o.Revision)
	}
	if o.notable > 0 {
		drifted.tone = yellow
	}
	health := map[object.HealthStatus]style{object.Healthy: green, object.Unready: yellow, object.Degraded: red}
	return []cell{
		{plain, o.Name}, {statusTone, string(o.Status)}, {health[o.Health], cmp.Or(string(o.Health), "-")},
		{plain, revision}, {plain, strconv.Itoa(o.Objects)}, drifted,
	}
}

func (v statusView) listDetails(o syncOverview) (lines []string) {
	const maxFields = 5
	if o.Status == unconfigured {
		return []string{"It has left the configuration. Its objects stay as they are."}
	}
	if o.Message != "" && (o.Status != inventory.Held || len(o.Held) == 0) {
		lines = append(lines, fmt.Sprintf("%s: %s", o.Status, o.Message))
	}
	if o.Ailing != "" && (o.Status != inventory.Degraded || !strings.HasPrefix(o.Message, o.stored.UnhealthyObject.String()+" has failed")) {
		lines = append(lines, fmt.Sprintf("%s: %s", o.Health, o.Ailing))
	}
	for _, hold := range o.Held {
		lines = append(lines, capitalizeMessage(hold.Describe(v.getLimit(maxFields))))
	}
	if o.stored.Hold != "" {
		lines = append(lines, "To go ahead: trueup approve "+o.Name)
	}
	if len(o.PendingPrune) > 0 {
		lines = append(lines, "Waiting to be pruned: "+sync.JoinTruncated(o.PendingPrune, v.getLimit(maxFields)))
	}
	if len(o.Orphaned) > 0 {
		lines = append(lines, "Removed from Git, and left running as the sync does not prune: "+sync.JoinTruncated(o.Orphaned, v.getLimit(maxFields)))
	}
	fields := slices.DeleteFunc(slices.Clone(o.Drift), func(d activeDrift) bool { return d.routine && !v.all })
	fields = fields[:min(len(fields), v.getLimit(maxFields))]
	for _, d := range fields {
		lines = append(lines, d.String())
	}
	if more := len(o.Drift) - len(fields); more > 0 && len(fields) > 0 {
		lines = append(lines, fmt.Sprintf("and %d more; see trueup status %s", more, o.Name))
	}
	return lines
}

func (d activeDrift) String() string {
	age := duration.HumanDuration(max(time.Since(d.Since), 0))
	switch {
	case d.Type == drift.Deleted:
		return fmt.Sprintf("Absent for %s: %s", age, d.Object)
	case d.Field == "":
		return fmt.Sprintf("Behind Git for %s: %s", age, d.Object)
	}
	verb := map[policy.Action]string{policy.Preserve: "Preserved", policy.Fail: "In conflict", policy.Detect: "Detected"}[d.Action]
	return fmt.Sprintf("%s for %s: %s, %s, %s by %s", verb, age, d.Object, d.Field, d.Type, d.Manager)
}

// capitalizeMessage gives a capital to a message that begins with an ordinary word.
func capitalizeMessage(text string) string {
	if text != "" && text[0] >= 'a' && text[0] <= 'z' {
		return string(text[0]-'a'+'A') + text[1:]
	}
	return text
}
