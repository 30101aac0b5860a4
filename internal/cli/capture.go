package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/trueup-dev/trueup/internal/agent"
	"github.com/trueup-dev/trueup/internal/capture"
	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/source"
)

func newCaptureCommand(s *session) *cobra.Command {
	var w workspace
	command := &cobra.Command{
		Use:   "capture TYPE/NAME [FIELD]",
		Short: "Print a kustomize patch that moves an object's drift into Git",
		Long: `Print a kustomize patch that gives Git the values that the cluster has. Its
first lines say where to list it. In an overlay, it is tried before it is
printed. For a plain manifest, it shows what to edit.

Fields that are ignored, or that a controller added, are left out unless FIELD
names them. A Secret's values are never printed.`,
		Example: `  # Keep a hotfix
  trueup capture deploy/web -n shop > apps/web/prod/hotfix.yaml

  # Only one field
  trueup capture deploy/web spec.replicas -n shop`,
		Args:              requireArgCount(1, 2, "name one object, as in deploy/web, and at most one field"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			defer w.close()
			return w.capture(command.Context(), s, args[0], args[1:])
		},
	}
	w.addObjectFlags(command, s)
	return command
}

// fieldSelection is the optional FIELD of a command.
type fieldSelection struct{ pattern field.Path }

func parseSelection(args []string) (fieldSelection, error) {
	if len(args) == 0 {
		return fieldSelection{}, nil
	}
	pattern, err := field.Parse(args[0])
	return fieldSelection{pattern}, err
}

// includesField reports whether a field is named, or with none named whether it is one that a person would mean.
func (s fieldSelection) includesField(path field.Path, d inventory.Drift) bool {
	if s.pattern != nil {
		return len(path) > 0 && s.pattern.Overlaps(path)
	}
	return len(path) > 0 && d.Action != policy.Ignore && !d.IsControllerAddition()
}

func (w *workspace) capture(ctx context.Context, s *session, reference string, fields []string) error {
	chosen, err := parseSelection(fields)
	if err != nil {
		return err
	}
	seen, err := w.previewObject(ctx, s, reference)
	if err != nil {
		return err
	}
	if len(seen.Problems) > 0 && seen.forecast.Desired.JSON == nil {
		return errors.New(seen.Problems[0])
	}
	request := capture.Request{Desired: seen.forecast.Desired, Live: seen.forecast.Live.JSON, Dir: seen.Dir, Tree: w.Snapshots[seen.Source].Tree}
	withheld := false
	for _, f := range seen.forecast.Findings {
		switch {
		case !chosen.includesField(f.Path, inventory.Drift{Type: f.Type, Manager: f.Manager, Action: f.Action}):
		case seen.forecast.Sensitive && (!f.Path.IsWithin(field.NewPath("metadata", "labels")) || f.Path.Last().Alias != nil):
			s.err.printParagraph(yellow, 0, fmt.Sprintf("%s is left out, as the object holds secret values; change it by hand in %s.", f.Path, request.Desired.File))
			withheld = true
		default:
			request.Fields = append(request.Fields, f.Path)
		}
	}
	if withheld && len(request.Fields) == 0 {
		return exitCodeError(1)
	} else if len(request.Fields) == 0 {
		return fmt.Errorf("%s has no such drift to capture; see trueup explain %s", seen.id, reference)
	}
	request.Render = func(tree filetree.Tree) ([]object.Desired, error) {
		in := w.Input
		in.Snapshots = map[string]source.Snapshot{seen.Source: {Revision: source.WorkTree, Tree: tree}}
		syncs, err := agent.Render(ctx, w.config, in)
		if err != nil {
			return nil, err
		}
		return slices.Clone(syncs[0].Objects), syncs[0].Err
	}
	defer s.startProgress("Trying the patch")()
	patch, err := capture.BuildPatch(request)
	if err == nil {
		_, err = fmt.Fprint(s.out, patch)
	}
	return err
}
