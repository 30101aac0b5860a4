package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/policy"
)

// controlOptions are the flags of a command that waits for the agent to act.
type controlOptions struct {
	timeout time.Duration
	dryRun  bool
}

func (st *controlOptions) addTimeout(command *cobra.Command) {
	command.Flags().DurationVar(&st.timeout, "timeout", 30*time.Second, "how long to wait for the agent; 0 does not wait")
}

func newReclaimCommand(s *session) *cobra.Command {
	var st controlOptions
	command := &cobra.Command{
		Use:   "reclaim TYPE/NAME [FIELD]",
		Short: "Let Git win once over preserved or conflicting drift",
		Long: `Overwrite the drift that stands on an object now. The rules stay as they are,
so a later edit is preserved again.

Fields that a controller added are left alone unless FIELD names them.`,
		Example: `  # End a hotfix
  trueup reclaim deploy/web -n shop

  # Only one field
  trueup reclaim deploy/web spec.replicas -n shop`,
		Args:              requireArgCount(1, 2, "name one object, as in deploy/web, and at most one field"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			return s.reclaim(command.Context(), st, args[0], args[1:])
		},
	}
	s.addNamespaceFlag(command, "the object")
	st.addTimeout(command)
	command.Flags().BoolVar(&st.dryRun, "dry-run", false, "only list what would be overwritten")
	return command
}

func (s *session) reclaim(ctx context.Context, st controlOptions, reference string, fields []string) error {
	chosen, err := parseSelection(fields)
	if err != nil {
		return err
	}
	id, err := s.openFor(ctx, reference)
	if err != nil {
		return err
	}
	contents, err := s.load(ctx)
	if err != nil {
		return err
	}
	inv, err := s.findOwningInventory(contents, id)
	if err != nil {
		return err
	}
	if status := inv.Status; status.State == inventory.Observing || slices.ContainsFunc(status.Suspended, func(subject string) bool {
		return subject == id.String() || subject == inventory.Suspension{Sync: inv.Sync}.Subject() || subject == inventory.Suspension{}.Subject()
	}) {
		return fmt.Errorf("the agent does not write %s now, as its sync observes or it is suspended; see trueup status", id)
	}

	var taken []inventory.Drift
	for _, d := range inv.Entries[id].Drift {
		if path, _ := field.Parse(d.Path); chosen.includesField(path, d) {
			taken = append(taken, d)
		} else if d.Action == policy.Fail {
			return fmt.Errorf("%s is in conflict too, so the object could not be written; reclaim all of it, or resolve that first", d.Path)
		}
	}
	if len(taken) == 0 {
		return fmt.Errorf("no such drift stands on %s; see trueup explain %s", id, reference)
	}
	for _, d := range taken {
		s.out.printParagraph(plain, 0, fmt.Sprintf("%s, %s by %s", d.Path, d.Type, d.Manager))
	}
	if st.dryRun {
		return nil
	}
	if err := s.store.Reclaim(ctx, id, taken); err != nil {
		return s.client.ExplainAccessError(err)
	}
	done, err := s.waitForAcknowledgement(ctx, st.timeout, func(o overview) string {
		if inv, err := s.findOwningInventory(o.contents, id); err == nil && slices.ContainsFunc(inv.Entries[id].Drift, func(d inventory.Drift) bool {
			return slices.ContainsFunc(taken, d.IsSameOccurrence)
		}) {
			return fmt.Sprintf("the agent to write %s; its sync is %s %s", id, inv.Status.State, inv.Status.Message)
		}
		return ""
	})
	if !done {
		return err
	}
	s.err.printParagraph(plain, 0, "Reclaimed: that drift no longer stands.")
	return s.client.ExplainAccessError(s.store.Reclaim(ctx, id, nil))
}
