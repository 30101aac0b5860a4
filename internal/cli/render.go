package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trueup-dev/trueup/internal/agent"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/redact"
	"github.com/trueup-dev/trueup/internal/settings"
)

// renderAll renders with no cluster, unless it needs the installed agent's configuration.
func (w *workspace) renderAll(ctx context.Context, s *session) (syncs []agent.Rendered, err error) {
	named := s.flags.Changed("agent-name") || s.flags.Changed("agent-namespace") || s.namespace != ""
	if !settings.IsSpecified(s.flags) && (w.dir == "" || named) {
		if err := s.open(ctx); err != nil {
			return nil, fmt.Errorf("%w. With no cluster, pass --config or a directory", err)
		}
	}
	if err := w.configure(s); err != nil {
		return nil, err
	}
	defer w.close()
	if err := w.fetch(ctx, s, false); err != nil {
		return nil, err
	}
	defer s.startProgress("Rendering")()
	return agent.Render(ctx, w.config, w.Input)
}

func newRenderCommand(s *session) *cobra.Command {
	var w workspace
	var output format
	var showSecrets bool
	command := &cobra.Command{
		Use:   "render [DIR]",
		Short: "Print the objects that a directory or the syncs give",
		Long: `Print the objects as the agent would apply them, less its two labels.

DIR alone is rendered as one sync. With --config, the syncs in DIR are. With no
DIR, the sources are fetched. The values of Secrets are masked.`,
		Example: `  # One overlay
  trueup render apps/web/prod

  # Every sync, from this work tree
  trueup render --config trueup.yaml .`,
		Args: requireArgCount(0, 1, "name one directory, or none"),
		RunE: func(command *cobra.Command, args []string) error {
			w.dir = cmp.Or(args...)
			syncs, err := w.renderAll(command.Context(), s)
			if err != nil {
				return err
			}
			if syncs = slices.DeleteFunc(syncs, func(r agent.Rendered) bool { return !containsPath(cmp.Or(w.within, "."), r.Dir) }); len(syncs) == 0 {
				return fmt.Errorf("no sync is in %s; name a directory that holds one, or leave out --config", w.within)
			}
			if s.reportFailures(syncs) > 0 {
				return exitCodeError(1)
			}
			return s.printObjects(syncs, output, showSecrets)
		},
	}
	w.addFlags(command)
	output.addTo(command)
	s.addNamespaceFlag(command, "the agent whose configuration to use")
	command.Flags().BoolVar(&showSecrets, "show-secrets", false, "print the values of Secrets")
	return command
}

// containsPath reports whether a path of the repository is a directory or lies in it.
func containsPath(dir, path string) bool { return dir == "." || strings.HasPrefix(path+"/", dir+"/") }

func (s *session) reportFailures(syncs []agent.Rendered) (count int) {
	for _, r := range syncs {
		if r.Err != nil {
			s.err.printParagraph(red, 0, fmt.Sprintf("error: %s: %v", r.Sync, r.Err))
			count++
		}
	}
	return count
}

// mask replaces the hidden values and keys of d in an unstructured object.
func mask(content any, d object.Desired) any {
	switch content := content.(type) {
	case map[string]any:
		masked := make(map[string]any, len(content))
		for key, value := range content {
			if index := slices.Index(d.SensitiveKeys, key); index >= 0 {
				key = fmt.Sprint(redact.Mask, index)
			}
			masked[key] = mask(value, d)
		}
		return masked
	case []any:
		for i, value := range content {
			content[i] = mask(value, d)
		}
	default:
		if slices.Contains(d.SensitiveValues, fmt.Sprint(content)) {
			return redact.Mask
		}
	}
	return content
}

// maskSecretData reports whether secret had any value to mask.
func maskSecretData(secret map[string]any) (hasValues bool) {
	for _, section := range []string{"data", "stringData"} {
		values, _ := secret[section].(map[string]any)
		for key := range values {
			values[key], hasValues = redact.Mask, true
		}
	}
	return hasValues
}

func (s *session) printObjects(syncs []agent.Rendered, output format, showSecrets bool) error {
	items, masked := []map[string]any{}, false
	var files []string
	for _, r := range syncs {
		for _, d := range r.Objects {
			content, err := object.Decode(d.JSON)
			if err != nil {
				return err
			}
			(&unstructured.Unstructured{Object: content}).SetNamespace(d.ID.Namespace)
			// A Secret whose kind is mistyped still has secret values.
			if strings.EqualFold(d.ID.Kind, object.Secret.Kind) && !showSecrets {
				masked = maskSecretData(content) || masked
			}
			if d.HasSensitiveValues() && !showSecrets {
				content, _ = mask(content, d).(map[string]any)
				masked = true
			}
			items, files = append(items, content), append(files, d.File)
		}
	}
	if masked {
		s.err.printParagraph(faint, 0, "The values of Secrets are masked; --show-secrets prints them.")
	}
	if output.name == "json" {
		return write(s.out, output, map[string]any{"apiVersion": "v1", "kind": "List", "items": items}, nil)
	}
	for i, item := range items {
		fmt.Fprintf(s.out, "---\n# %s\n", redact.SanitizeLine(files[i]))
		if err := write(s.out, format{name: "yaml"}, item, nil); err != nil {
			return err
		}
	}
	return nil
}
