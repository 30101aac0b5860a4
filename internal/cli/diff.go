package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/trueup-dev/trueup/internal/agent"
	"github.com/trueup-dev/trueup/internal/settings"
)

func newDiffCommand(s *session) *cobra.Command {
	var w workspace
	var output format
	var only []string
	command := &cobra.Command{
		Use:   "diff [DIR]",
		Short: "Show what would change, and why",
		Long: `Show what the agent would do, by its own plan, and write nothing. Changes from
Git are listed apart from drift. The values of Secrets are masked.

With DIR, the work tree that holds it stands in for the source, with all that
git add --all would commit. With no DIR, the sources are fetched.

It exits 0 if nothing would change, 1 if something would, is held or is in
conflict, and 2 on an error.`,
		Example: `  # What will this work tree do?
  trueup diff .

  # What will that pull request do? As a comment for it
  trueup diff --branch feature -o markdown`,
		Args: requireArgCount(0, 1, "name one directory, or none"),
		RunE: func(command *cobra.Command, args []string) error {
			w.dir = cmp.Or(args...)
			p, err := w.predict(command.Context(), s, only)
			if err != nil {
				return err
			}
			return cmp.Or[error](write(s.out, output, p, func() {
				if output.name == "markdown" {
					p.printMarkdown(s.out)
				} else {
					p.print(s.out)
				}
			}), p.exitCode())
		},
	}
	w.addFlags(command)
	output.addTo(command, "markdown")
	s.addNamespaceFlag(command, "the agent")
	command.Flags().StringSliceVar(&only, "sync", nil, "show only these syncs")
	_ = command.RegisterFlagCompletionFunc("sync", s.completeSyncs)
	return command
}

func (w *workspace) predict(ctx context.Context, s *session, only []string) (prediction, error) {
	// Before the first install, diff shows what that would do.
	if err := s.open(ctx); errors.Is(err, errNoAgent) && (w.dir != "" || settings.IsSpecified(s.flags)) {
		s.err.printParagraph(faint, 0, fmt.Sprintf("The agent %s has not run in this cluster, so this is what its first run would do.", s.agent.Name))
	} else if err != nil {
		return prediction{}, err
	}
	if err := w.configure(s); err != nil {
		return prediction{}, err
	}
	defer w.close()
	if err := w.fetch(ctx, s, true); err != nil {
		return prediction{}, err
	}
	defer s.startProgress("Comparing with the cluster")()
	outlooks, err := agent.Preview(ctx, w.config, s.client, w.Input, nil)
	if err != nil {
		return prediction{}, err
	}
	for _, name := range only {
		if !slices.ContainsFunc(outlooks, func(o agent.SyncPreview) bool { return o.Sync == name }) {
			return prediction{}, fmt.Errorf("there is no sync %q; see trueup status", name)
		}
	}

	p := prediction{Revisions: map[string]string{}, Syncs: []syncPrediction{}}
	for name, snapshot := range w.Snapshots {
		if w.includesSource(name) {
			p.Revisions[name] = snapshot.Revision
		}
	}
	for _, outlook := range outlooks {
		isSelected := w.includesSource(cmp.Or(outlook.Source, w.source)) && (len(only) == 0 || slices.Contains(only, outlook.Sync))
		if one := predictSync(outlook); isSelected && len(one.Objects)+len(one.Errors)+len(one.Held) > 0 {
			p.Syncs = append(p.Syncs, one)
		}
	}
	return p, nil
}
