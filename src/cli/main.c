/* The program's entry point. */
int main(void)
{
    return 2;
}
