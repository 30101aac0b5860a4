package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trueup-dev/trueup/internal/agent"
	"github.com/trueup-dev/trueup/internal/report"
)

// checkResult is the JSON of `trueup check`.
type checkResult struct {
	Syncs    int      `json:"syncs"`
	Objects  int      `json:"objects"`
	Errors   []string `json:"errors"`
	Warnings []string `json:"warnings"`
}

func newCheckCommand(s *session) *cobra.Command {
	var w workspace
	var output format
	command := &cobra.Command{
		Use:   "check [DIR]",
		Short: "Find faults in the configuration and the repository",
		Long: `Find what the agent would refuse in the configuration or in a render, and warn
of rules that match nothing. It exits 1 on an error, and 0 on warnings.

DIR alone is checked as one sync. With --config, it is the work tree of a
source. With no DIR, the sources are fetched. What only the API server can
judge, such as a misspelt field, takes trueup diff.`,
		Example: `  # Before a commit, or in CI
  trueup check --config trueup.yaml .

  # One overlay
  trueup check apps/web/prod`,
		Args: requireArgCount(0, 1, "name one directory, or none"),
		RunE: func(command *cobra.Command, args []string) error {
			w.dir = cmp.Or(args...)
			syncs, err := w.renderAll(command.Context(), s)
			if err != nil {
				return err
			}
			if w.config.File == "" && !w.installed && w.dir != "" {
				s.err.printParagraph(faint, 0, "This takes the directory for one sync. For an agent's syncs and rules, pass --config, or its namespace with -n.")
			}
			v := checkResult{Syncs: len(syncs), Errors: agent.Faults(w.config, syncs), Warnings: []string{}}
			for _, r := range syncs {
				v.Objects += len(r.Objects)
			}
			// What did not render might have matched.
			if len(v.Errors) == 0 && len(w.Snapshots) == len(w.config.Sources) {
				v.Warnings = agent.Doubts(w.config, syncs)
			}
			if err := write(s.out, output, v, func() { v.print(s.out) }); err != nil || len(v.Errors) == 0 {
				return err
			}
			return exitCodeError(1)
		},
	}
	w.addFlags(command)
	output.addTo(command)
	s.addNamespaceFlag(command, "the agent whose configuration to use")
	return command
}

func (v checkResult) print(out printer) {
	for _, problem := range v.Errors {
		out.printParagraph(red, 0, "error: "+problem)
	}
	for _, warning := range v.Warnings {
		out.printParagraph(yellow, 0, "warning: "+warning)
	}
	out.printParagraph(plain, 0, fmt.Sprintf("Checked %s with %s: %s, %s.",
		report.FormatCount(v.Syncs, "sync"), report.FormatCount(v.Objects, "object"), report.FormatCount(len(v.Errors), "error"), report.FormatCount(len(v.Warnings), "warning")))
}
