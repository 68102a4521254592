package fleet

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// startTimeout is generous because a machine may be starting many servers at once.
const startTimeout = 5 * time.Minute

// Process is a running or ended program whose output goes to a file.
type Process struct {
	// LogFile holds its standard output and error.
	LogFile string

	cmd  *exec.Cmd
	done chan struct{}
}

// Run starts a program with extra environment variables.
func (f *Fleet) Run(env []string, program string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(f.Dir, filepath.Base(program)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{LogFile: log.Name(), cmd: f.Command(context.Background(), program, args...), done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.Env = log, log, append(os.Environ(), env...)
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	f.running.Go(func() {
		defer close(p.done)
		_ = p.cmd.Wait() // ExitCode tells
	})
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// ExitCode waits for the process to end. It is -1 if a signal ended it.
func (p *Process) ExitCode() int {
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill is kill -9, and waits for the end. It does nothing to a nil Process.
func (p *Process) Kill() {
	if p != nil {
		p.Signal(os.Kill)
		<-p.done
	}
}

// Log returns the output so far.
func (p *Process) Log() string {
	data, err := os.ReadFile(p.LogFile)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

// Tail returns the last n lines of the output.
func (p *Process) Tail(n int) string {
	lines := strings.Split(strings.TrimSpace(p.Log()), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// Await polls until check passes. It gives up, with the end of the log, if the process ends first.
func (p *Process) Await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return fmt.Errorf("%s exited with status %d:\n%s", filepath.Base(p.cmd.Path), p.ExitCode(), p.Tail(20))
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w; last: %w\n%s", filepath.Base(p.cmd.Path), ctx.Err(), err, p.Tail(20))
		case <-time.After(100 * time.Millisecond):
		}
	}
}
