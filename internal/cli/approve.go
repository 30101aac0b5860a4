package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/report"
)

func newApproveCommand(s *session) *cobra.Command {
	var st controlOptions
	command := &cobra.Command{
		Use:   "approve SYNC",
		Short: "Release exactly the deletions that a sync holds now",
		Example: `  # See what is held, and why
  trueup approve apps-shop --dry-run

  # Let it be deleted
  trueup approve apps-shop`,
		Args:              requireArgCount(1, 1, "name one sync, as the PruneHeld event does"),
		ValidArgsFunction: s.completeSyncs,
		RunE:              func(command *cobra.Command, args []string) error { return s.approve(command.Context(), st, args[0]) },
	}
	s.addNamespaceFlag(command, "the agent")
	st.addTimeout(command)
	command.Flags().BoolVar(&st.dryRun, "dry-run", false, "only list what is held")
	return command
}

func (s *session) approve(ctx context.Context, st controlOptions, name string) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	contents, err := s.load(ctx)
	if err != nil {
		return err
	}
	record := contents.Records[name]
	if record == nil {
		return newUnknownSyncError(name, contents)
	}
	if record.Err() != nil {
		return record.Err()
	}
	hold := record.Inventory().Status.Hold
	if hold == "" {
		s.err.printParagraph(plain, 0, name+" holds nothing")
		return nil
	}
	if printHolds(s.out, record.Inventory()); st.dryRun {
		return nil
	}
	if err := s.store.Approve(ctx, name, hold); err != nil {
		return s.client.ExplainAccessError(err)
	}

	// A sync that has ended takes its inventory with it.
	released := true
	done, err := s.waitForAcknowledgement(ctx, st.timeout, func(o overview) string {
		return o.firstSync(func(sync syncOverview) bool {
			if sync.Name == name && sync.stored.Hold != hold {
				released = sync.stored.Approved == hold
			}
			return sync.Name == name && sync.stored.Hold == hold
		}, "to release the hold")
	})
	if !done {
		return err
	}
	if err := s.store.Approve(ctx, name, ""); err != nil {
		return s.client.ExplainAccessError(err)
	}
	if !released {
		return errors.New("what is held changed in the meantime, so nothing was released; run the command again")
	}
	s.err.printParagraph(plain, 0, "Approved; the agent has released the hold.")
	return nil
}

func printHolds(out printer, inv inventory.Inventory) {
	holds := report.ListHolds(inv)
	if len(holds) == 0 {
		out.printParagraph(plain, 0, "Held because "+inv.Status.Message)
	}
	for _, hold := range holds {
		out.printParagraph(plain, 0, fmt.Sprintf("Held because %s:", hold.Reason))
		for _, name := range hold.Objects {
			out.printParagraph(plain, 2, name)
		}
	}
	if pending := buildSyncOverview(inv, inventory.Source{}, true).PendingPrune; len(pending) > 0 {
		out.printParagraph(plain, 0, "Pruned after those, with no further approval:")
		for _, name := range pending {
			out.printParagraph(plain, 2, name)
		}
	}
}
