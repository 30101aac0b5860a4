package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the linker, for a build that has no Git checkout to tell it.
var release string

func version() string {
	name := release
	if info, known := debug.ReadBuildInfo(); known && name == "" {
		name = info.Main.Version
	}
	return fmt.Sprintf("trueup %s (%s, %s/%s)", name, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(command *cobra.Command, _ []string) { fmt.Fprintln(command.OutOrStdout(), version()) },
	}
}
