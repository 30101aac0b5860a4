package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/trueup-dev/trueup/internal/agent"
	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/report"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/sync"
)

// explanation is the JSON of `trueup explain`.
type explanation struct {
	objectPrediction
	Sync     string   `json:"sync"`
	Revision string   `json:"revision"`
	Errors   []string `json:"errors,omitempty"`
}

func newExplainCommand(s *session) *cobra.Command {
	var w workspace
	var output format
	command := &cobra.Command{
		Use:   "explain [TYPE/NAME]",
		Short: "Say how an object differs from Git, and which rule decides",
		Long: `Show an object's file, each field that differs from Git, who set it, and the
rule that decides it. With no object, print the built-in rules.`,
		Example: `  # Why is this out of sync?
  trueup explain deploy/web -n shop

  # What is ignored with no configuration
  trueup explain`,
		Args:              requireArgCount(0, 1, "name one object, as in deploy/web"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				_, err := fmt.Fprint(s.out, policy.GetBuiltInRules())
				return err
			}
			defer w.close()
			sighting, err := w.previewObject(command.Context(), s, args[0])
			if err != nil {
				return err
			}
			e := explanation{
				objectPrediction: predictObject(sighting.forecast, sighting.Sync, true),
				Sync:             sighting.Sync, Revision: w.Snapshots[sighting.Source].Revision, Errors: sighting.Problems,
			}
			e.Object, e.Paused = sighting.id, sighting.Waits(sighting.id)
			if sighting.forecast.Desired.JSON == nil && len(e.Errors) == 0 {
				e.Reason = explainMissingPreview(sighting.Inventory.Entries[e.Object])
			}
			return write(s.out, output, e, func() { e.print(s.out) })
		},
	}
	output.addTo(command)
	w.addObjectFlags(command, s)
	return command
}

func explainMissingPreview(entry *inventory.Entry) string {
	switch {
	case entry.Removal != nil:
		return "it has left Git; trueup diff says what becomes of it"
	case entry.HeldWrite != nil:
		return describeHolds(entry)
	case entry.Skipped:
		return "it is not written, as Git marks it with Flux's reconcile: disabled, ssa: Ignore or ssa: IfNotPresent"
	}
	return "it has run and expired, is being deleted, or is no longer in Git"
}

func (w *workspace) addObjectFlags(command *cobra.Command, s *session) {
	s.addNamespaceFlag(command, "the object")
	command.Flags().StringVar(&w.dir, "dir", "", "a work tree to read in place of fetching the source")
}

// objectPreview is a preview of one object. Its forecast is zero if the object could not be compared.
type objectPreview struct {
	agent.SyncPreview
	id       object.ID
	forecast sync.ObjectPreview
}

// previewObject renders only the sync that has an object, and narrows the workspace to that.
func (w *workspace) previewObject(ctx context.Context, s *session, reference string) (objectPreview, error) {
	id, err := s.openFor(ctx, reference)
	if err != nil {
		return objectPreview{}, err
	}
	contents, err := s.load(ctx)
	if err != nil {
		return objectPreview{}, err
	}
	inv, err := s.findOwningInventory(contents, id)
	if err != nil {
		return objectPreview{}, err
	}
	w.source = inv.Source
	if err := w.configure(s); err != nil {
		return objectPreview{}, err
	}
	i := slices.IndexFunc(w.config.Syncs, func(entry settings.Sync) bool { return entry.Source == inv.Source && entry.Path == inv.Pattern })
	if i < 0 {
		return objectPreview{}, fmt.Errorf("%s belongs to the sync %s, which is not in the configuration; see trueup status", id, inv.Sync)
	}
	entry := w.config.Syncs[i]
	entry.Name, entry.Path, entry.DependencyIndexes = inv.Sync, inv.Dir, nil
	w.config.Syncs = []settings.Sync{entry}
	if err := w.fetch(ctx, s, false); err != nil {
		return objectPreview{}, err
	}
	defer s.startProgress("Comparing with the cluster")()
	outlooks, err := agent.Preview(ctx, w.config, s.client, w.Input, &id)
	if i = slices.IndexFunc(outlooks, func(o agent.SyncPreview) bool { return o.Sync == inv.Sync }); i < 0 {
		return objectPreview{}, fmt.Errorf("compare %s: %w", id, err)
	}
	seen := objectPreview{SyncPreview: outlooks[i], id: id}
	if len(seen.Objects) > 0 {
		seen.forecast = seen.Objects[0]
	}
	return seen, nil
}

func (e explanation) print(out printer) {
	out.printParagraph(bold, 0, e.Object.String())
	if e.File != "" {
		out.printParagraph(plain, 2, fmt.Sprintf("It comes from %s at %s, in the sync %s.", e.File, report.AbbreviateRevision(e.Revision), e.Sync))
	}
	for _, problem := range e.Errors {
		out.printParagraph(red, 2, "error: "+problem)
	}
	if e.Reason != "" {
		out.printParagraph(plain, 2, capitalizeMessage(e.Reason)+".")
	} else if len(e.Errors) == 0 {
		out.printParagraph(plain, 2, e.describeOutcome())
	}
	if e.Paused != "" {
		out.printParagraph(yellow, 2, "Nothing is written now, as "+e.Paused+".")
	}
	if len(e.Git) > 0 {
		out.printBlankLine()
		out.printParagraph(bold, 0, "Changes in Git that are not applied yet")
		for _, change := range e.Git {
			change.print(out)
		}
	}
	for _, d := range e.Drift {
		if d.Type != drift.Deleted {
			out.printBlankLine()
			d.explain(out)
		}
	}
}

func (e explanation) describeOutcome() string {
	switch {
	case e.Action == conflict:
		return "It is in conflict, and so is not written."
	case e.Action != unchanged:
		return fmt.Sprintf("The agent would %s it.", e.Action)
	case len(e.Drift) > 0:
		return "It differs from Git only in fields that stay."
	}
	return "It is as Git has it."
}

func (d fieldDrift) explain(out printer) {
	out.printParagraph(map[policy.Action]style{policy.Fail: red, policy.Ignore: faint, policy.Preserve: yellow, policy.Overwrite: yellow}[d.Action], 0, d.Field)
	out.printVerbatim(plain, 2, "Git:      "+abbreviateValue(d.Git))
	out.printVerbatim(plain, 2, "Cluster:  "+abbreviateValue(d.Live))
	by := fmt.Sprintf("%s by %s", capitalizeMessage(string(d.Type)), d.Manager)
	if !d.Since.IsZero() {
		by += fmt.Sprintf(", first seen %s ago", duration.HumanDuration(max(time.Since(d.Since), 0)))
	}
	out.printParagraph(plain, 2, by+".")
	out.printParagraph(plain, 2, fmt.Sprintf("%s: %s (%s).", d.Situation, d.Consequence, d.Rule))
	if d.Atomic {
		out.printParagraph(faint, 2, "It has one owner, so a rule that points inside it applies to all of it.")
	}
}
