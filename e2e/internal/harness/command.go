package harness

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Result is what a command did.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Hanse runs the command line with KUBECONFIG set to this cluster, bypassing the proxy. The test ends unless it exits with 0.
// It returns the standard output.
func (c *Cluster) Hanse(args ...string) string {
	c.t.Helper()
	return c.succeeded(args, c.TryHanse("", args...))
}

// TryHanse is Hanse with standard input and any exit status.
func (c *Cluster) TryHanse(stdin string, args ...string) Result {
	c.t.Helper()
	return c.run(stdin, c.env.HanseProgram(), args)
}

// Kubectl is Hanse for kubectl.
func (c *Cluster) Kubectl(args ...string) string {
	c.t.Helper()
	return c.succeeded(args, c.TryKubectl("", args...))
}

// TryKubectl is TryHanse for kubectl.
func (c *Cluster) TryKubectl(stdin string, args ...string) Result {
	c.t.Helper()
	return c.run(stdin, c.env.Fleet.Programs.Kube("kubectl"), args)
}

// HanseProgram returns the path of the binary under test.
func (e *Env) HanseProgram() string {
	e.t.Helper()
	path, err := shared.hanse()
	e.Must(err)
	return path
}

// Command prepares a program to run as Hanse does, for a test that talks to it while it runs. It ends with the test.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	c.t.Helper()
	return c.command(c.t.Context(), program, args)
}

func (c *Cluster) command(ctx context.Context, program string, args []string) *exec.Cmd {
	c.t.Helper()
	cmd := c.env.Fleet.Command(ctx, program, c.env.expandAll(args)...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.kubeconfigFile(c.config),
		"KUBECACHEDIR="+filepath.Join(c.env.Fleet.Dir, "cache-"+c.env.NS), "KUBERC=off", "GORACE=atexit_sleep_ms=0")
	return cmd
}

func (c *Cluster) run(stdin, program string, args []string) Result {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), shared.timeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := c.command(ctx, program, args)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.env.Expand(stdin)), &stdout, &stderr
	err := cmd.Run()
	if cmd.ProcessState == nil || ctx.Err() != nil || crash.MatchString(stderr.String()) {
		c.t.Fatalf("%s %q: %v\n%s%s", filepath.Base(program), args, errors.Join(err, ctx.Err()), &stdout, &stderr)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}

func (c *Cluster) succeeded(args []string, result Result) string {
	c.t.Helper()
	if result.Status != 0 {
		c.t.Fatalf("%q exited with status %d:\n%s%s", args, result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// File writes text to a new file, named by a pattern such as "*.yaml", and returns its path.
func (e *Env) File(pattern, text string) string {
	e.t.Helper()
	path, err := e.Fleet.WriteFile(pattern, []byte(e.Expand(text)))
	e.Must(err)
	return path
}

func (e *Env) expandAll(texts []string) []string {
	expanded := make([]string, len(texts))
	for i, text := range texts {
		expanded[i] = e.Expand(text)
	}
	return expanded
}
